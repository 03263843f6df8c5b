"""Reads tokens, certificates and keys. No message here repeats what a file holds."""

import ssl
from pathlib import Path

from poolwatch.core.errors import PoolwatchError

File = str | Path


def read_token_file(file: File) -> str:
    token = _read(file, "token").strip().decode("latin-1")
    if not token:
        raise PoolwatchError(f"the token file {file} is empty")
    if not (token.isascii() and token.isprintable()):
        raise PoolwatchError(f"the token file {file} must hold one line of ASCII text")
    return token


def read_authority(file: File) -> bytes:
    """gRPC says nothing useful about a bad certificate, so the standard library checks it first."""
    pem = _read(file, "CA")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
    except ssl.SSLError:
        raise PoolwatchError(f"the CA file {file} holds no PEM certificate") from None
    return pem


def read_key_pair(cert_file: File | None, key_file: File | None) -> tuple[bytes, bytes]:
    """The key and the certificate chain, in the order that gRPC takes them."""
    if not (cert_file and key_file):
        raise PoolwatchError("a TLS certificate and its key go together: give both files")
    pair = _read(key_file, "key"), _read(cert_file, "certificate")
    try:
        # An empty password keeps OpenSSL from asking for one on the terminal.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert_file, key_file, password="")
    except ssl.SSLError:
        raise PoolwatchError(f"{cert_file} and {key_file} are not a PEM certificate and its unencrypted key") from None
    return pair


def read_client_files(
    ca_file: File | None, token_file: File | None, cert_file: File | None, key_file: File | None
) -> tuple[bytes | None, bytes | None, bytes | None, str | None]:
    """The authority, the key, the certificate chain and the token."""
    key, chain = read_key_pair(cert_file, key_file) if cert_file or key_file else (None, None)
    return read_authority(ca_file) if ca_file else None, key, chain, read_token_file(token_file) if token_file else None


def _read(file: File, what: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError as error:
        raise PoolwatchError(f"cannot read the {what} file {file}: {error.strerror}") from None
