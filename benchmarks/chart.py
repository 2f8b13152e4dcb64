"""The README's chart, drawn to `docs/ratios.png` from the tables in `docs/performance.md`."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
# How each row of a table begins, and what the chart calls it.
HEADLINES = {
    "train, 10M rows | VW": "one pass over 10M synthetic clicks (VW)",
    "predict to a file, 10M rows": "predicting them (VW)",
    "train from CSV": "the same pass from CSV (VW, from its text)",
    "train with `--cross c:c`": "a pass with all pairs crossed (VW)",
    "the whole default run": "the default run, to convergence (VW's one pass)",
    "a pass of L-BFGS": "a pass of L-BFGS (VW)",
    "20news, from raw text": "20 Newsgroups, text to model (scikit-learn)",
    "`KernelClassifier().fit`": "a kernel classifier on MNIST (scikit-learn's SVC)",
    "fit 2M rows from a DataFrame": "2M synthetic clicks on Spark (MLlib)",
}

page = (DOCS / "performance.md").read_text()
ratios = [float(re.search(rf"^\| {re.escape(row)}.*\*\*([\d.]+)x\*\*", page, re.MULTILINE)[1]) for row in HEADLINES]
figure = Figure(figsize=(8, 2.9), layout="constrained")
axes = figure.subplots()
axes.bar_label(axes.barh(list(HEADLINES.values()), ratios, color="#2563c9"), fmt="%.1fx", padding=3)
axes.axvline(1, color="grey", linestyle="--", linewidth=1)
axes.set(xscale="log", xlim=(0.8, 1.6 * max(ratios)), xlabel="times as fast as the peer in brackets")
axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50], map(str, ticks))
axes.minorticks_off()
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "ratios.png", dpi=100)
print("\nDrew docs/ratios.png")
