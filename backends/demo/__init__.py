"""A simulated fleet, made of Kubernetes objects that are read like a real cluster's."""
