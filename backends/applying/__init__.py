"""All that `poolwatch apply` reads from a cluster and writes to it."""
