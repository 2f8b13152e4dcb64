"""`python faulty_worker.py SIGNAL STAGE ARGUMENTS...` runs the command, which signals itself once in that stage."""

import os
import signal
import sys

from hashlearn.cli import display, main
from hashlearn.model.model import Model

name, stage = sys.argv.pop(1), sys.argv.pop(1)
steps = [None] * (3 if stage == "L-BFGS" else 1)


def step_in(current):
    if current == stage and steps and (steps.pop(), not steps)[1]:
        print("signalled", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.Signals[name])


def before(owner, method, stage_of):
    original = getattr(owner, method)
    setattr(owner, method, lambda self, *rest: (step_in(stage_of(self)), original(self, *rest))[1])


before(display._Lines, "advance", lambda progress: progress._name)
before(Model, "save", lambda model: "saving")
main.main()
