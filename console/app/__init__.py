"""The full-screen console: its data, its frame and its keys."""
