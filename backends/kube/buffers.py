"""Less memory for each connection, where there are hundreds."""

import asyncio.sslproto

# Twice the largest TLS record. asyncio gives each connection 256 KiB, and offers no public way to change that.
_TLS_BUFFER = 32 << 10


def use_small_buffers() -> None:
    """For the whole process, from now on. Each cluster keeps some twenty watches open."""
    asyncio.sslproto.SSLProtocol.max_size = _TLS_BUFFER
