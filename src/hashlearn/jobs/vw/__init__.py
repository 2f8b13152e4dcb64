"""`hashlearn vw`: the passes, holdout, labels and outputs of Vowpal Wabbit, around our readers, loop and solvers."""
