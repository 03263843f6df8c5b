"""What `poolwatch doctor` does."""
