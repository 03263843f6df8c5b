"""What `poolwatch profile` does."""
