"""Take `grpc` from here, so that it loads with its logging off."""

import os

# gRPC's core writes to standard error, over the console, unless it is told otherwise as it loads.
# The variable is removed again so that the commands that Poolwatch starts do not inherit it.
_ours = "GRPC_VERBOSITY" not in os.environ
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
try:
    import grpc
    import grpc.aio
finally:
    if _ours:
        del os.environ["GRPC_VERBOSITY"]

__all__ = ["grpc"]
