"""Textual widgets that draw core values and post messages."""
