"""Rows kept for further passes: in memory while they are few, then on disk."""
