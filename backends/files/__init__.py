"""Saved kubectl output, read one object at a time."""
