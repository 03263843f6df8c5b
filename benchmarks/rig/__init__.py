"""The parts of the fleet benchmark: the fleet, its control plane, its churn, and a terminal to watch."""
