"""TLS settings that accept and refuse the same servers as kubectl."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from poolwatch.backends.kube.errors import CredentialError
from poolwatch.backends.kube.messages import one_line
from poolwatch.backends.kube.target import Target


class _Context(ssl.SSLContext):
    """Applies tls-server-name itself, because the SOCKS connector drops aiohttp's `server_hostname`."""

    server_name: str | None = None

    def wrap_bio(  # type: ignore[override]
        self, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO, **options: Any
    ) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(incoming, outgoing, **options)


def read_material(source: bytes | Path, what: str) -> bytes:
    try:
        return source if isinstance(source, bytes) else source.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise CredentialError(one_line(f"cannot read the {what} {source!s}: {cause}")) from None


def client_context(target: Target, key_pair: tuple[bytes, bytes] | None) -> ssl.SSLContext:
    # Unlike create_default_context on Python 3.13, this leaves VERIFY_X509_STRICT off. That flag
    # refuses certificates without key identifiers, which older clusters have and kubectl accepts.
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = target.tls_server_name
    # Go trusts any certificate in the bundle, root or not, and ignores the common name.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if target.insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif target.authority:
        bundle = read_material(target.authority, "certificate authority")
        try:
            context.load_verify_locations(cadata=bundle.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise CredentialError(f"the certificate authority for {target.server} is not PEM") from None
    else:
        context.load_default_certs()
    if key_pair:
        try:
            with _as_path(key_pair[0]) as certificate, _as_path(key_pair[1]) as key:
                # Without a password, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(certificate, key, password="")
        except OSError:
            raise CredentialError(
                f"the client certificate and key for {target.server} are not a matching, unencrypted PEM pair"
            ) from None
    return context


@contextmanager
def _as_path(data: bytes) -> Iterator[str]:
    """`ssl` loads keys only from paths. A pipe has a path, and keeps the key off the disk."""
    reading, writing = os.pipe()
    try:
        try:
            os.set_blocking(writing, False)
            if os.write(writing, data) < len(data):
                raise CredentialError(f"a client certificate or key of {len(data)} bytes is too large")
        finally:
            os.close(writing)
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
