"""The certificate authority that only the sandbox's hosts trust."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bulkhead.files import write_atomically, writing

_PEM = serialization.Encoding.PEM
_ISSUER = x509.Name.from_rfc4514_string("CN=Bulkhead sandbox")
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
_LIFETIME = timedelta(days=3650)


class CertificateAuthority:
    """An authority that issues a certificate for whatever name a host asks for. Its key is created on first use."""

    def __init__(self, key_file: Path) -> None:
        if not key_file.exists():
            write_atomically(key_file, _private_pem(ec.generate_private_key(ec.SECP256R1())), mode=0o600)
        key = serialization.load_pem_private_key(key_file.read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key

    def certificate(self) -> bytes:
        """Return the authority's own certificate, for a host to trust."""
        identifier = x509.SubjectKeyIdentifier.from_public_key(self._key.public_key())
        return self._sign(_ISSUER, self._key, x509.BasicConstraints(True, 0), _SIGNS_CERTIFICATES, identifier)

    def server_context(self) -> ssl.SSLContext:
        """Return a TLS context that answers each client with a certificate for the name that it sends."""
        by_name = lru_cache(maxsize=256)(self._context_for)

        def choose(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
            if name:
                connection.context = by_name(name)

        context = self._context_for("sandbox.invalid")
        context.sni_callback = choose
        return context

    def _context_for(self, name: str) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        subject = x509.Name.from_rfc4514_string("CN=A stand-in")
        certificate = self._sign(subject, key, x509.SubjectAlternativeName([x509.DNSName(name)]), issuer)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as chain:  # `ssl` loads a certificate only from a file.
            with writing(Path(chain.name)):
                Path(chain.name).write_bytes(_private_pem(key) + certificate)
            context.load_cert_chain(chain.name)
        return context

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        start = datetime.now(UTC) - timedelta(days=1)
        builder = x509.CertificateBuilder(
            _ISSUER, subject, key.public_key(), x509.random_serial_number(), start, start + _LIFETIME
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
