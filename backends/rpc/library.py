"""Take `grpc` from here, so that it starts with its logging off."""

import os

import grpc
import grpc.aio

__all__ = ["grpc"]

# gRPC's core writes to standard error, over the console, unless it is told otherwise as it first starts.
# The variable is removed again so that the commands that Poolwatch runs do not inherit it.
if "GRPC_VERBOSITY" not in os.environ:
    os.environ["GRPC_VERBOSITY"] = "NONE"
    try:
        # Making a channel starts the core. Without a call, it connects to nothing.
        grpc.insecure_channel("127.0.0.1:0").close()
    finally:
        del os.environ["GRPC_VERBOSITY"]
