"""The SQLite history: placements as intervals, and enough else to rebuild past screens."""
