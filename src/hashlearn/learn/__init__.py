"""Blocks become weights. Nothing here knows of formats or crosses."""
