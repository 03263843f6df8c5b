"""A throwaway certificate authority."""

import ipaddress
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


@dataclass(frozen=True)
class KeyPair:
    certificate: bytes
    key: bytes

    def write(self, folder, stem):
        paths = Path(folder, f"{stem}.crt"), Path(folder, f"{stem}.key")
        paths[0].write_bytes(self.certificate)
        paths[1].write_bytes(self.key)
        return paths

    def server_context(self, folder, stem="server"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.write(folder, stem))
        return context


class Authority:
    """Signs as older clusters did, without key identifiers, so every test meets such certificates."""

    def __init__(self, name="test-ca"):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _subject(name)
        constraints = x509.BasicConstraints(ca=True, path_length=None)
        self.certificate = self._sign(self._name, self._key, constraints, critical=True)

    def server(self, *names, expired=False):
        alternatives = x509.SubjectAlternativeName([_host(name) for name in names])
        return self._issue(_subject("server"), alternatives, expired)

    def client(self, user, groups=()):
        usage = x509.ExtendedKeyUsage([x509.OID_CLIENT_AUTH])
        return self._issue(_subject(user, groups), usage, expired=False)

    def _issue(self, subject, extension, expired):
        key = ec.generate_private_key(ec.SECP256R1())
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        return KeyPair(self._sign(subject, key, extension, expired=expired), pem)

    def _sign(self, subject, key, extension, critical=False, expired=False):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=2),
            not_valid_after=now + timedelta(days=-1 if expired else 30),
        )
        signed = builder.add_extension(extension, critical).sign(self._key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)


def _subject(name, groups=()):
    organisations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organisations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _host(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
