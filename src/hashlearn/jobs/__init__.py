"""Whole jobs, from data to result: training, predicting and evaluating."""
