"""Synthetic data with planted models, for the demo, the tests and the benchmarks."""
