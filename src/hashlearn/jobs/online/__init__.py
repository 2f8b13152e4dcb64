"""The online solver."""
