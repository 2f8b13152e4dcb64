"""The report's second half: what the model learned, and whether its table was big enough."""

from collections.abc import Iterator, Sequence

import numpy as np

from hashlearn.arrays import F64
from hashlearn.explain.contributions import shape_of
from hashlearn.explain.index import Feature, Index
from hashlearn.explain.labels import labelled_outputs
from hashlearn.explain.load import table_load
from hashlearn.explain.report import plots
from hashlearn.explain.report.gathering import Findings
from hashlearn.explain.report.markup import Markup, bar, card, name_of, section, table, tag, tile

TOP, TOP_BY_CLASS = 20, 8
_MOST_CLASSES, _MOST_SHAPES, _SHAPE_POINTS, _COLLISIONS_SHOWN = 24, 60, 200, 10
_EFFECT = "Effect is how far a feature moves the margin on an average row, so a rare one ranks low."


def _key(colour: str, *text: object) -> Markup:
    return tag("span", tag("span.key", style=f"background:{colour}"), text)


def _signed(number: float) -> str:
    return f"{number:+,.3g}".replace("-", "−") if abs(number) < 1000 else f"{number:+,.0f}".replace("-", "−")


def _feature_table(features: Sequence[Feature], brief: bool) -> Markup:
    most = max((feature.effect for feature in features), default=0) or 1
    rows = [
        (
            name_of(each.name),
            _signed(each.weight),
            f"{each.count:,}",
            bar(each.effect / most, "up" if each.weight > 0 else "down"),
            f"{each.effect:.3g}",
        )
        for each in features
    ]
    shown = slice(4 if brief else 5)
    header, kinds = ("feature", "weight", "count", "effect", ""), ("name", "number", "number", "bars", "number")
    return table(header[shown], (row[shown] for row in rows), kinds[shown])


def _columns(index: Index) -> Markup:
    columns = index.columns[:TOP]
    most = max((column.importance for column in columns), default=0) or 1
    rows = (
        (name_of(each.name), f"{each.features:,}", bar(each.importance / most, "plain"), f"{each.importance:.3g}")
        for each in columns
    )
    of_all = f" The top {TOP} of {len(index.columns):,}." if len(index.columns) > TOP else ""
    listing = table(("column", "features", "importance", ""), rows, ("name", "number", "bars", "number"))
    return card("Columns and crosses", f"The standard deviation of what each adds.{of_all}", listing)


def leading(findings: Findings, index: Index, top: Sequence[Feature]) -> Markup:
    labels = labelled_outputs(index.model)
    if index.model.plan.task != "multiclass":
        towards = ("raises the prediction",) if labels[0] is None else ("speaks for ", name_of(labels[0], 40))
        keys = _key(plots.BLUE, towards), _key(plots.ORANGE, "lowers it" if labels[0] is None else "against it")
        features = card("Top features", ("By effect on these rows.", keys), _feature_table(top, brief=False))
        return section("What it learned", _EFFECT, tag("div.grid.lead", features, _columns(index)))
    shown = {labels[output] for output in findings.commonest_outputs[:_MOST_CLASSES]}
    cards = (
        card(name_of(str(label)), "", _feature_table([each for each in top if each.label == label], brief=True))
        for label in labels.values()
        if label in shown
    )
    of_all = f" The {len(shown)} commonest of {len(labels):,} classes." if len(shown) < len(labels) else ""
    keys = _key(plots.BLUE, "speaks for the class"), _key(plots.ORANGE, "against it")
    columns = _columns(index) if len(index.columns) > 1 else ""
    return section("What it learned", (_EFFECT, of_all, keys), tag("div.grid.thirds", cards, columns))


def shapes(findings: Findings, index: Index) -> Markup:
    model, places = index.model, {name: place for place, name in enumerate(findings.numeric_columns)}
    labels = labelled_outputs(model)
    lines = findings.commonest_outputs[: len(plots.COLOURS)] if len(labels) > 1 else [0]
    ranked = [column.name for column in index.columns if column.name in places]

    def measured() -> Iterator[tuple[str, str, tuple[F64, F64, F64]]]:
        for name in ranked[:_MOST_SHAPES]:
            cells = findings.numbers.rows[:, places[name]]
            if len(values := cells[~np.isnan(cells)]) == 0:
                continue
            # Values that are common, and values all along the range.
            ordered, shares = np.sort(values), np.linspace(0.002, 0.998, _SHAPE_POINTS)
            by_rank = ordered[(shares * len(ordered)).astype(int)]
            along = ordered[np.searchsorted(ordered, np.linspace(by_rank[0], by_rank[-1], _SHAPE_POINTS // 4))]
            points, which = np.unique(np.append(by_rank, along), return_inverse=True)
            added = shape_of(model, name, [*points.tolist(), None])[:, [list(labels).index(each) for each in lines]]
            added -= added[which[:_SHAPE_POINTS]].mean(axis=0)
            gaps = 1 - len(values) / len(cells)
            adding = f", which adds {_signed(added[-1, 0])}" if len(labels) == 1 else ""
            yield name, f"{gaps:.1%} missing{adding}" if gaps else "", (values, points, added[:-1])

    found = list(measured())
    if not found:
        return Markup()
    cards = (card(name_of(name), note, plots.shape(*drawn)) for name, note, drawn in found)
    note = "What each value adds to the margin, against the average and without crosses. Grey: where the rows lie."
    of_all = f" The top {_MOST_SHAPES} of {len(ranked):,}." if len(ranked) > _MOST_SHAPES else ""
    keys = (_key(colour, name_of(str(labels[each]), 40)) for each, colour in zip(lines, plots.COLOURS, strict=False))
    return section("Numeric columns", (note, of_all, keys if len(labels) > 1 else ""), tag("div.grid.small", cards))


def collisions(index: Index, top: Sequence[Feature]) -> Markup:
    load, here = table_load(index.model), index.load
    least = "at least " * (load.basis == "at least")
    tiles = (
        tile("Table load", f"{load.load:.1%}" if load.load > 1e-3 else "< 0.1%", f"of {1 << load.bits:,} slots"),
        tile(
            "Features learned",
            f"{load.distinct_features:,}",
            f"{least}this many, by the load" if least else "estimated from the load",
        ),
        tile(
            "Occurrences that collide",
            f"{load.colliding_share:.1%}",
            f"{here.colliding_share:.1%} among these rows alone",
        ),
        tile("Advised bits", f"{least}{load.advised_bits}", f"it has {load.bits}"),
    )
    advice = f"Train again with --bits {load.advised_bits}{' or more' if least else ''}."
    if load.crowded:
        verdict = tag(
            "p.verdict.crowded", f"The table is crowded, which costs accuracy and blurs the weights. {advice}"
        )
    else:
        more = (
            f" For the last trace of accuracy, use --bits {load.advised_bits}." if load.advised_bits > load.bits else ""
        )
        verdict = tag("p.verdict", f"The table is big enough.{more}")
    sharing = sorted((each for each in top if each.sharers), key=lambda each: -each.effect)[:_COLLISIONS_SHOWN]
    rows = [(name_of(each.name), str(each.slot), _sharers(each)) for each in sharing]
    listing = table(("top feature", "slot", "shares it with"), rows, ("name", "number", "text"))
    shared = tag(
        "div.grid.halves", card("Top features that share a slot", "Their weight is partly the others'.", listing)
    )
    return section("Collisions", "", verdict, tag("div.grid.tiles", tiles), shared if rows else "")


def _sharers(feature: Feature) -> list[object]:
    shown = [part for name in feature.shares[:3] for part in (", ", name_of(name, 60))][1:]
    return [*shown, f" and {feature.sharers - 3:,} more" if feature.sharers > 3 else ""]
