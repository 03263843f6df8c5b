"""What Poolwatch keeps on disk, in formats of its own."""
