"""The report's first half: how well the model does."""

import math
from collections.abc import Iterator

import numpy as np

from hashlearn.arrays import F64, I64
from hashlearn.explain.labels import labelled_outputs
from hashlearn.explain.report import plots
from hashlearn.explain.report.gathering import Findings
from hashlearn.explain.report.markup import Column, Markup, card, name_of, section, table, tag, tile
from hashlearn.learn.curve import point
from hashlearn.model.description import title_of
from hashlearn.model.metrics import mean_loss
from hashlearn.model.model import Model

_FIRST = ("log_loss", "auc", "average_precision", "rmse")


def metric_tiles(findings: Findings) -> Markup:
    metrics, (_, observed, weights) = findings.metrics, findings.outcomes.rows.T
    notes = {"auc": "0.5 is chance", "mistake_rate": "a tie counts as a mistake"}
    if findings.model.plan.task == "regression":
        deviation = math.sqrt(np.average((observed - metrics["observed_mean"]) ** 2, weights=weights))
        notes |= {
            "rmse": f"{deviation:,.4g} for a constant",
            "predicted_mean": f"{metrics['observed_mean']:,.5g} observed",
        }
    else:
        shares = _class_shares(findings)
        notes |= {"log_loss": f"{(shares * np.log(1 / shares)).sum():.4g} for a constant"}
        notes |= {"accuracy": f"{shares.max():.4g} for a constant"}
        if "observed_rate" in metrics:
            notes |= {"predicted_rate": f"{metrics['observed_rate']:.4g} observed"}
            notes |= {"average_precision": f"{metrics['observed_rate']:.4g} is chance"}
    hidden = ("observed_rate", "observed_mean", *["rmse"] * (findings.model.plan.task == "binary"))
    shown = {name: value for name, value in metrics.items() if isinstance(value, float) and name not in hidden}
    tiles = (
        tile(title_of(name), f"{value:#.4g}" if abs(value) < 1e3 else f"{value:,.0f}", notes.get(name, ""))
        for name, value in sorted(shown.items(), key=lambda item: item[0] not in _FIRST)
    )
    return tag("div.grid.tiles", tiles)


def _class_shares(findings: Findings) -> F64:
    weights = findings.class_weights[findings.class_weights > 0]
    return np.asarray(weights / weights.sum())


def performance(findings: Findings) -> Markup:
    cards = [*_learning_curve(findings.model), *_outcome_cards(findings)]
    rows = len(findings.outcomes.rows)
    note = f"The plots show a sample of {rows:,} rows; the figures are for all." if findings.outcomes.share < 1 else ""
    return section("How well it predicts", note, tag("div.grid.plots", cards))


def _learning_curve(model: Model) -> Iterator[Markup]:
    loss, curve = model.plan.loss, model.curve
    title = title_of(mean_loss(loss, 0, 1)[0])
    if "rows" in curve and len(curve) == 1:
        rows, weights, losses = np.array([*curve["rows"], point(model.learned)]).T
        kept = np.flatnonzero(np.diff(weights, prepend=0) > 0)
        means = [mean_loss(loss, total, weight)[1] for total, weight in zip(losses[kept], weights[kept], strict=True)]
        plot = plots.learning_curve({"mean so far": np.column_stack([rows[kept], means])}, "rows", title)
        yield card("Learning curve", "Each row is scored, then learned.", plot)
    elif curves := {name: np.array(curve[name]) for name in ("training", "validation") if curve.get(name)}:
        yield card("Learning curve", "The loss after each pass.", plots.learning_curve(curves, "passes", title))


def _outcome_cards(findings: Findings) -> Iterator[Markup]:
    plan, (predicted, observed, weights) = findings.model.plan, findings.outcomes.rows.T
    if plan.task == "regression":
        residuals = observed - predicted
        plot = plots.scatter(predicted, observed, weights, "observed", slope=1)
        yield card("Calibration", "Dashed: perfect.", plot)
        plot = plots.scatter(predicted, residuals, weights, "observed − predicted", slope=0)
        yield card("Residuals", "A bend is a pattern missed.", plot)
        plot = plots.histogram(residuals, weights, "observed − predicted")
        yield card("Spread of residuals", f"Half are within ±{np.median(abs(residuals)):,.3g}.", plot)
        return
    outcomes, many = (predicted, observed, weights), plan.task == "multiclass"
    if observed.min() < observed.max():
        if many:
            yield card("ROC of its confidence", "How well it knows when it is right.", plots.roc(*outcomes))
            yield card("Precision and recall", "If it answers only when confident.", plots.precision_recall(*outcomes))
        else:
            yield card("ROC", "Dashed: ranking by chance.", plots.roc(*outcomes))
            yield card("Precision and recall", "Dashed: the share of positives.", plots.precision_recall(*outcomes))
    is_chance = not plan.gives_scores
    xlabel = ("highest " if many else "predicted ") + ("probability" if is_chance else "score")
    plot = plots.calibration(*outcomes, xlabel, "share right" if many else "observed rate", is_chance)
    yield card("Calibration", "Dashed: perfect. Bars span 95%." if is_chance else "Scores are not probabilities.", plot)


def classes(findings: Findings) -> Markup:
    """The confusion matrix, with the rarer classes taken together."""
    names, common = labelled_outputs(findings.model), set(findings.commonest_outputs)
    places = {output: place for place, output in enumerate(each for each in names if each in common)}
    labels = [str(names[output]) for output in places] + ["(all others)"] * (len(places) < len(names))
    counts = np.zeros((len(labels), len(labels)), np.int64)
    for (true, guess), count in findings.confusion.items():
        counts[places.get(true, -1), places.get(guess, -1)] += count
    right, actual, guessed = (each[: len(places)] for each in (counts.diagonal(), counts.sum(1), counts.sum(0)))

    def shares(wholes: I64) -> list[str]:
        return [f"{part / whole:.2f}" if whole else "–" for part, whole in zip(right, wholes, strict=True)]

    listing = table(
        Column("class", "name", [name_of(label, 40) for label in labels[: len(places)]]),
        Column("rows", "number", [f"{count:,}" for count in actual]),
        Column("precision", "number", shares(guessed)),
        Column("recall", "number", shares(actual)),
    )
    plot = plots.confusion(counts, labels)
    matrix = card("Confusion matrix", "Counts of rows, shaded by their share of the true class.", plot)
    return section("Classes", "", tag("div.grid.lead", matrix, card("Each class", "", listing)))
