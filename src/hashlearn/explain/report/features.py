"""The report's second half: what the model learned, and whether its table was big enough."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from hashlearn.arrays import F64
from hashlearn.explain.contributions import shape_of
from hashlearn.explain.index import Feature, Index
from hashlearn.explain.labels import labelled_outputs
from hashlearn.explain.load import TableLoad, table_load
from hashlearn.explain.report import plots
from hashlearn.explain.report.gathering import Findings
from hashlearn.explain.report.markup import Column, Markup, bar, card, name_of, section, table, tag, tile

TOP, TOP_BY_CLASS = 20, 8
_MOST_SHAPES, _SHAPE_POINTS, _COLLISIONS_SHOWN = 60, 200, 10
_EFFECT = "Effect is how far a feature moves the margin on an average row, so a rare one ranks low."
_CONTRAST = "Contrast is how far a weight lies beyond those of all other classes. Rare features rank low."


def _key(colour: str, *text: object) -> Markup:
    return tag("span", tag("span.key", style=f"background:{colour}"), text)


def _aligned(numbers: Sequence[float], sign: str = "") -> list[str]:
    """With equally many decimals, enough for three digits of the median."""
    typical = float(np.median([abs(each) for each in numbers if each] or [1]))
    decimals = max(2 - math.floor(math.log10(typical)), 0)
    form = f"{sign},.{decimals}f" if decimals < 7 and typical < 1e9 else f"{sign}.2e"
    return [format(each, form).replace("-", "−") for each in numbers]


def _bars(sizes: Sequence[float], kinds: Sequence[str]) -> list[Markup]:
    return [bar(size / (max(sizes) or 1), kind) for size, kind in zip(sizes, kinds, strict=True)]


def _feature_table(features: Sequence[Feature], by_class: bool) -> Markup:
    effects, contrasts = [each.effect for each in features], [each.contrast for each in features]
    columns = [
        Column("feature", "name", [name_of(each.name) for each in features]),
        Column("contrast" if by_class else "weight", "number", _aligned(contrasts, "+")),
        Column("count", "number", [f"{each.count:,}" for each in features]),
        Column("effect", "bars", _bars(effects, ["up" if each > 0 else "down" for each in contrasts])),
    ]
    return table(*columns, *[] if by_class else [Column("", "number", _aligned(effects))])


def _columns(index: Index, count: int) -> Markup:
    columns = index.columns[:count]
    sizes = [each.importance for each in columns]
    listing = table(
        Column("column", "name", [name_of(each.name) for each in columns]),
        Column("features", "number", [f"{each.features:,}" for each in columns]),
        Column("importance", "bars", _bars(sizes, ["plain"] * len(sizes))),
        Column("", "number", _aligned(sizes)),
    )
    of_all = f": the top {count} of {len(index.columns):,}" if len(index.columns) > count else ""
    return card(f"Columns and crosses{of_all}", "The standard deviation of what each adds.", listing)


def leading(findings: Findings, index: Index, top: Sequence[Feature]) -> Markup:
    labels = labelled_outputs(index.model)
    if index.model.plan.task != "multiclass":
        towards = ("raises the prediction",) if labels[0] is None else ("speaks for ", name_of(labels[0], 40))
        keys = _key(plots.BLUE, towards), _key(plots.ORANGE, "lowers it" if labels[0] is None else "against it")
        features = card("Top features", ("By effect on these rows.", keys), _feature_table(top, by_class=False))
        return section("What it learned", _EFFECT, tag("div.grid.lead", features, _columns(index, TOP)))
    shown = {labels[output] for output in findings.commonest_outputs}
    cards = (
        card(
            ("Class ", name_of(str(label))),
            "",
            _feature_table([each for each in top if each.label == label], by_class=True),
        )
        for label in labels.values()
        if label in shown
    )
    of_all = f" The {len(shown)} commonest of {len(labels):,} classes." if len(shown) < len(labels) else ""
    keys = _key(plots.BLUE, "speaks for the class"), _key(plots.ORANGE, "against it")
    columns = _columns(index, TOP_BY_CLASS) if len(index.columns) > 1 else ""
    return section("What it learned", (_CONTRAST, of_all, keys), tag("div.grid.thirds", columns, cards))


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
            added = shape_of(model, name, [*points.tolist(), None])
            if len(labels) > 1:  # what all classes share changes no prediction
                added = (added - added.mean(axis=1, keepdims=True))[:, [list(labels).index(each) for each in lines]]
            added -= added[which[:_SHAPE_POINTS]].mean(axis=0)
            gaps = 1 - len(values) / len(cells)
            adding = f", which adds {_aligned([added[-1, 0]], '+')[0]}" if len(labels) == 1 else ""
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
    load = table_load(index.model)
    counted = f"{index.load.colliding_share:.1%} among these rows alone" * (index.load.basis == "counted")
    more = "+" * (load.basis == "at least")
    tiles = (
        tile("Table load", f"{load.load:.1%}" if load.load > 1e-3 else "< 0.1%", f"of {1 << load.bits:,} slots"),
        tile("Features learned", f"{load.distinct_features:,}{more}", "estimated from the load"),
        tile("Occurrences that collide", f"{load.colliding_share:.1%}", counted),
        tile("Advised bits", f"{load.advised_bits}{more}", f"it has {load.bits}"),
    )
    return section("Collisions", "", _verdict(load), tag("div.grid.tiles", tiles), _shared_slots(top))


def _verdict(load: TableLoad) -> Markup:
    bits = f"--bits {load.advised_bits}" + " or more" * (load.basis == "at least")
    if load.crowded:
        return tag("p.verdict.crowded", f"The table is crowded, which blurs the weights. Train again with {bits}.")
    advice = f" For the last trace of accuracy, use {bits}." * (load.advised_bits > load.bits)
    return tag("p.verdict", f"The table is big enough.{advice}")


def _shared_slots(top: Sequence[Feature]) -> Markup:
    by_name = {each.name: each for each in sorted(top, key=lambda each: each.effect) if each.sharers}
    sharing = sorted(by_name.values(), key=lambda each: -each.effect)[:_COLLISIONS_SHOWN]
    listing = table(
        Column("feature", "name", [name_of(each.name) for each in sharing]),
        Column("shares its slot with", "text", list(map(_sharers, sharing))),
        Column("slot", "number", [str(each.slot) for each in sharing]),
    )
    shared = card("Top features that collide", "Part of their weight belongs to the others.", listing)
    return tag("div.grid", shared) if sharing else Markup()


def _sharers(feature: Feature) -> list[object]:
    shown = [part for name in feature.shares[:3] for part in (", ", name_of(name, 60))][1:]
    return [*shown, f" and {feature.sharers - 3:,} more" if feature.sharers > 3 else ""]
