"""The trained model: its Plan, its file, scoring and metrics."""
