"""Pods that only work together: who belongs, what state they are in, and what admits them."""
