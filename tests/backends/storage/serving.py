"""A history behind a real gRPC socket, in this process."""

import contextlib

from poolwatch.backends.rpc.history_client import RemoteHistory
from poolwatch.backends.rpc.history_service import Limits, history_service
from poolwatch.backends.rpc.listener import Listener
from poolwatch.backends.rpc.peer import Peer
from tests.support.daemons import ThreadedServer


class Serving(ThreadedServer):
    def __init__(self, db, address="127.0.0.1:0", **limits):
        self.db, self.address, self._limits = db, address, Limits(**limits)

    @contextlib.asynccontextmanager
    async def serve(self):
        service = history_service(self.db, self._limits)
        # One for each call in progress.
        self.unsent = service.calls["Ask"].unary_stream.__self__._unsent
        async with Listener(self.address).serve(service) as address:
            self.address = str(address)
            yield

    def reader(self):
        return contextlib.closing(RemoteHistory(Peer("recorder", self.address)))
