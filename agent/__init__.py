"""The per-node gRPC service and its profiler."""
