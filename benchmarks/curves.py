"""Test loss against passes for each solver, drawn to `docs/passes.png`."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.data import clicks, spelled
from benchmarks.measure import our_result

PICTURE = Path(__file__).parents[1] / "docs" / "passes.png"
PASSES = 10


def loss_after(*options: object) -> float:
    return float(our_result("train", clicks("medium"), "--test", clicks("test"), *options)["log_loss"])


l2 = our_result("train", clicks("medium"))["l2"]
passes = range(1, PASSES + 1)
online = [loss_after("--solver", "online", "--passes", count) for count in passes]
curves = {
    "online alone": online,
    "L-BFGS alone": [loss_after("--solver", "lbfgs", "--l2", l2, "--passes", count, "--tol", 0) for count in passes],
    "hybrid (its first pass is online)": [
        loss_after("--l2", l2, "--passes", max(count - 1, 1), "--tol", 0) for count in passes
    ],
}
figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
for name, losses in curves.items():
    axes.plot(passes, losses, marker="o", label=name)
best = min(map(min, curves.values()))
axes.set(xlabel="passes over the data", ylabel="test log loss", xticks=passes, ylim=(best - 0.002, best + 0.03))
axes.set_title(f"Synthetic click log, {spelled('medium')}; l2 = {l2:g}")
axes.grid(alpha=0.3)
axes.legend()
figure.savefig(PICTURE, dpi=110)
print(f"\nDrew docs/{PICTURE.name}")
