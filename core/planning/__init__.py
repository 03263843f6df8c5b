"""Which pods can move, and the moves that open a seat."""
