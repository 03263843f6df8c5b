"""Outcomes put into words, and commands for a shell. No rule reads what is written here."""
