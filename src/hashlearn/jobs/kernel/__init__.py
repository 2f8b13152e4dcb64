"""Training with `--kernel`."""
