"""The agent's gRPC contract and its client."""
