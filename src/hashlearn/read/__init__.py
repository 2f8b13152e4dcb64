"""Bytes, or data in memory, become Rows: hashed base features with their labels."""
