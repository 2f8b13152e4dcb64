"""The hybrid solver on VW text."""

from benchmarks.data import WORK, clicks, spelled
from benchmarks.measure import OUR_MODEL, Cost, Timed, compare, header, our_loss, ours, race, vw, vw_loss, vw_train

VW_CACHE = WORK / "clicks.cache"


def one_pass(few: int, many: int, short: Cost, long: Cost) -> Cost:
    """What further passes add, which leaves out reading and start-up on both sides."""
    return Cost((long.seconds - short.seconds) / (many - few), long.megabytes)


def bfgs(passes: int) -> Timed:
    options = ("--bfgs", "--l2", 1, "--passes", passes, "--termination", 0, "--holdout_off", "--predict_only_model")
    return vw("--cache_file", VW_CACHE, "-b", 24, "--loss_function", "logistic", *options)


def lbfgs(passes: int) -> Timed:
    return ours("train", clicks("large"), "--solver", "lbfgs", "--l2", 1, "--passes", passes, "--tol", 0)


ours("train", clicks("medium"), "-o", OUR_MODEL)()
header("The hybrid solver")
costs = race(vw_train(clicks("large")), ours("train", clicks("large"), "-o", OUR_MODEL))
compare(f"the whole default run, {spelled('large')}", "VW's one online pass", *costs, vw_loss(), our_loss())

vw("-d", clicks("large"), "--cache_file", VW_CACHE, "-k", "-b", 24, "--noop")()
costs = race(bfgs(2), bfgs(5), lbfgs(5), lbfgs(35), repeats=1)
compare(
    f"a pass of L-BFGS, {spelled('large')}",
    "VW `--bfgs --l2 1`",
    one_pass(2, 5, *costs[:2]),
    one_pass(5, 35, *costs[2:]),
)
VW_CACHE.unlink()
