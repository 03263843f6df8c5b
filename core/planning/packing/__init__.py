"""Moving pods to open seats: a bounded heuristic, and an exact search for small problems."""
