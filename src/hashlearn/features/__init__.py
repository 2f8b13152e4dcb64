"""Rows become Blocks: flat slots and signed values, with crosses expanded."""
