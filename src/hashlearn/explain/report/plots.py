"""The report's plots, as SVG in which text stays text. No global state of Matplotlib's outlives a call."""

import functools
import io
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FixedLocator, FuncFormatter, MaxNLocator, NullFormatter

from hashlearn.arrays import F64, I64
from hashlearn.explain.labels import plain
from hashlearn.explain.report.markup import Markup

Arguments = ParamSpec("Arguments")

BLUE, ORANGE, GREY, PALE = "#2563c9", "#d9622b", "#8993a4", "#dfe4ec"
COLOURS = (BLUE, ORANGE, "#1f9673", "#9152c4", "#c39a12", "#d1477f")
_POINTS, _CALIBRATION_BINS, _DOTS = 400, 15, 2000
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hashlearn",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c3cad6",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eef1f5",
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    **dict.fromkeys(("xtick.major.size", "ytick.major.size", "xtick.minor.size", "ytick.minor.size"), 0),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), "#55607a"),
}
_UNIT_SQUARE = {"xlim": (-0.01, 1), "ylim": (0, 1.02), "xticks": np.linspace(0, 1, 6)}
_SHORT = FuncFormatter(lambda x, _: (f"{x:,.0f}" if 1e4 <= abs(x) < 1e6 else f"{x:.6g}").replace("-", "−"))


def _plot(
    width: float, height: float
) -> Callable[[Callable[Concatenate[Any, Arguments], None]], Callable[Arguments, str]]:
    """Turns a function that draws on axes into one that returns SVG. Sizes are in inches."""

    def decorate(draw: Callable[Concatenate[Any, Arguments], None]) -> Callable[Arguments, str]:
        @functools.wraps(draw)
        def as_svg(*arguments: Arguments.args, **named: Arguments.kwargs) -> str:
            with matplotlib.rc_context(), warnings.catch_warnings():
                matplotlib.rcdefaults()
                matplotlib.rcParams.update(_STYLE)
                warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
                figure, svg = Figure((width, height), layout="constrained"), io.StringIO()
                draw(figure.add_subplot(), *arguments, **named)
                figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
            return Markup(re.sub(r'(?s)^.*?<svg [^>]*(viewBox="[^"]*")[^>]*>', r"<svg \1>", svg.getvalue(), count=1))

        return as_svg

    return decorate


_card, _small, _wide = _plot(2.9, 2.6), _plot(2.9, 2.0), _plot(8.0, 6.6)


@_card
def learning_curve(axes: Any, curves: Mapping[str, F64], unit: str, loss: str) -> None:
    for (name, points), colour in zip(curves.items(), COLOURS, strict=False):
        axes.plot(*points.T, color=colour, label=name, marker="o", markersize=3 * (len(points) < 25))
    if unit == "rows":
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel=unit, ylabel=loss if len(curves) > 1 else f"{loss}, {next(iter(curves))}")
    if len(curves) > 1:
        axes.legend()


def _found_so_far(scores: F64, truths: F64, weights: F64) -> tuple[F64, F64]:
    """The weight of the positives and of the negatives above each of some thresholds, from the highest down."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))
    positives, negatives = ((weights * share)[order].cumsum()[ends] for share in (truths, 1 - truths))
    along = positives / positives[-1] + negatives / negatives[-1]
    kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _POINTS)))
    return positives[kept], negatives[kept]


@_card
def roc(axes: Any, scores: F64, truths: F64, weights: F64) -> None:
    found, mistaken = (np.append(0, each / each[-1]) for each in _found_so_far(scores, truths, weights))
    axes.fill_between(mistaken, found, color=BLUE, alpha=0.07, linewidth=0)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.plot(mistaken, found, color=BLUE)
    axes.set(xlabel="false positive rate", ylabel="true positive rate", **_UNIT_SQUARE)


@_card
def precision_recall(axes: Any, scores: F64, truths: F64, weights: F64) -> None:
    found, mistaken = _found_so_far(scores, truths, weights)
    precision = found / (found + mistaken)
    recall, precision = np.append(0, found / found[-1]), np.append(precision[0], precision)
    axes.fill_between(recall, precision, step="pre", color=BLUE, alpha=0.07, linewidth=0)
    axes.axhline(precision[-1], color=GREY, linestyle="--", linewidth=1)
    axes.step(recall, precision, where="pre", color=BLUE)
    axes.set(xlabel="recall", ylabel="precision", **_UNIT_SQUARE)


def _binned(by: F64, values: F64, weights: F64) -> tuple[F64, F64, F64]:
    """The means of both in bins of about equally many rows, and how many rows each bin is worth."""
    count = int(np.clip(len(by) // 30, 1, _CALIBRATION_BINS))
    edges = np.unique(np.quantile(by, np.linspace(0, 1, count + 1)[1:-1]))
    bins = np.unique(np.searchsorted(edges, by), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    means = np.bincount(bins, weights * by) / totals, np.bincount(bins, weights * values) / totals
    return *means, totals**2 / np.bincount(bins, weights**2)


@_card
def calibration(
    axes: Any, predicted: F64, truths: F64, weights: F64, xlabel: str, ylabel: str, is_chance: bool
) -> None:
    x, y, rows = _binned(predicted, truths, weights)
    if is_chance:
        top = min(1.1 * max(x.max(), y.max(), 1e-9), 1.02)
        axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
        axes.set(xlim=(-top / 50, top), ylim=(-top / 50, top))
    axes.errorbar(x, y, 1.96 * np.sqrt(y * (1 - y).clip(0) / rows), color=BLUE, marker="o", markersize=4, elinewidth=1)
    axes.set(xlabel=xlabel, ylabel=ylabel)


def _bulk(values: F64) -> tuple[float, float]:
    """A range that leaves out the wildest few."""
    low, high = np.quantile(values, [0.002, 0.998]).tolist()
    room = (high - low) / 25 or max(abs(high), 1) / 10
    return low - room, high + room


@_card
def scatter(axes: Any, predicted: F64, values: F64, weights: F64, ylabel: str, slope: float) -> None:
    """The ideal is a line of this `slope` through the origin."""
    shown = slice(None, None, len(values) // _DOTS + 1)
    faint = float(np.clip(8 / math.sqrt(len(values[shown])), 0.1, 0.7))
    axes.plot(predicted[shown], values[shown], ".", color=BLUE, alpha=faint, markersize=5, markeredgewidth=0)
    axes.axline((0, 0), slope=slope, color=GREY, linestyle="--", linewidth=1)
    axes.plot(*_binned(predicted, values, weights)[:2], color=ORANGE, marker="o", markersize=3, label="mean")
    axes.set(xlabel="predicted", ylabel=ylabel, xlim=_bulk(predicted), ylim=_bulk(values))
    _shorten(axes.xaxis, axes.yaxis)
    axes.legend(loc="upper left")


@_card
def histogram(axes: Any, values: F64, weights: F64, xlabel: str) -> None:
    shares, edges = np.histogram(values, 50, _bulk(values), weights=100 * weights / weights.sum())
    axes.stairs(shares, edges, fill=True, color=BLUE, alpha=0.75)
    axes.axvline(0, color=GREY, linestyle="--", linewidth=1)
    axes.set(xlabel=xlabel, ylabel="% of rows")
    _shorten(axes.xaxis)


def _shorten(*axes: Any) -> None:
    for axis in axes:
        axis.set(major_locator=MaxNLocator(5, steps=[1, 2, 5, 10]), major_formatter=_SHORT)


@_wide
def confusion(axes: Any, counts: I64, names: Sequence[str]) -> None:
    shares, size = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), len(names)
    axes.figure.set_figheight(min(1.8 + 0.4 * size, axes.figure.get_figheight()))
    colours = LinearSegmentedColormap.from_list("", ["#f8fafd", BLUE])
    axes.pcolormesh(np.sqrt(shares), cmap=colours, vmin=0, vmax=1, edgecolor="white", linewidth=1)
    fontsize = float(np.clip(150 / size, 6, 13))
    for true, guess in zip(*np.nonzero(counts), strict=True):
        count, colour = int(counts[true, guess]), "white" if shares[true, guess] > 0.45 else "#1d2639"
        text = f"{count:,}" if count < 1e4 or size < 8 else EngFormatter(places=0, sep="")(count)
        axes.text(guess + 0.5, true + 0.5, text, ha="center", va="center", color=colour, fontsize=fontsize)
    labels, middles = [plain(name, 26) for name in names], np.arange(size) + 0.5
    slanted = size * max(map(len, labels)) > 70
    axes.set_xticks(middles, labels, **({"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}))
    axes.set_yticks(middles, labels)
    axes.set(xlabel="predicted", ylabel="true", ylim=(size, 0), frame_on=False)
    axes.grid(False)


@_small
def shape(axes: Any, values: F64, points: F64, added: F64) -> None:
    """`added` has a line for each of its columns, over the `points`. Below them, how the `values` are spread."""
    scale = _scale_for(axes, values, points)
    along, reach = scale.transform(points), float(np.ptp(added) or 1)
    gap = np.diff(along).min() if len(points) > 1 else 1
    if len(points) <= 50 and np.ptp(along) < 60 * gap:  # a bar for each
        edges = np.column_stack([along - 0.4 * gap, along + 0.4 * gap]).ravel()
    else:
        edges = np.linspace(along[0], along[-1], 31)
    counts, lowest = np.histogram(scale.transform(values), edges)[0], added.min() - 0.3 * reach
    bars = lowest + 0.27 * reach * counts / max(counts.max(), 1)
    axes.stairs(bars, scale.inverted().transform(edges), baseline=lowest, fill=True, color=PALE, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.8)
    for line, colour in zip(added.T, COLOURS, strict=False):
        if len(points) > 25 and abs(np.diff(line)).sum() > 4 * np.ptp(line):  # whole numbers have weights of their own
            axes.plot(points, line, ".", color=colour, alpha=0.45 / len(added.T), markersize=5, markeredgewidth=0)
            rows = np.diff(np.searchsorted(np.sort(values), points, side="right"), prepend=0)
            near = np.sqrt(rows) * np.exp(-0.5 * (np.subtract.outer(along, along) * 30 / np.ptp(along)) ** 2)
            line = near @ line / near.sum(axis=1)
        axes.plot(points, line, color=colour, linewidth=1.6, marker="o", markersize=3 * (len(points) <= 25))
    axes.set_ylim(lowest, added.max() + 0.08 * reach)
    _shorten(axes.yaxis)


def _scale_for(axes: Any, values: F64, points: F64) -> Any:
    """Logarithmic for amounts with a long tail."""
    low, middle, high = points[0], float(np.median(values)), points[-1]
    if low >= 0 and len(points) > 20 and high - low > 12 * max(middle - low, (least := points[points > 0][0])):
        first, last = (math.floor(math.log10(each)) for each in (least, high))
        step = (last - first) // 4 + 1
        axes.set_xscale("symlog", linthresh=10.0**first, linscale=step)
        ticks = FixedLocator([0.0, *10.0 ** np.arange(first, last + 1, step)])
        axes.xaxis.set(major_locator=ticks, major_formatter=EngFormatter(sep="") if first >= 0 else _SHORT)
    else:
        is_whole = bool((points == points.round()).all())
        axes.xaxis.set(major_locator=MaxNLocator(4, integer=is_whole, steps=[1, 2, 5, 10]), major_formatter=_SHORT)
    return axes.xaxis.get_transform()
