"""What `poolwatch wait` does."""
