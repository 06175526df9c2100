"""The hub's TLS certificate: one that it was given, or its own."""

import ipaddress
import socket
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from mesh.client.folder import DataFolder, write_private
from mesh.protocol.errors import invalid
from transit_site.origins import own_addresses

_PEM = serialization.Encoding.PEM
_YEARS = 30  # hosts pin it, so a new one would mean enrolling them all again


class Certificate:
    def __init__(self, chain: Path, key: Path) -> None:
        self.chain, self.key = chain, key
        self._leaf = x509.load_pem_x509_certificates(chain.read_bytes())[0]

    @property
    def pem(self) -> str:
        return self._leaf.public_bytes(_PEM).decode()

    @property
    def fingerprint(self) -> str:
        return self._leaf.fingerprint(hashes.SHA256()).hex()

    @property
    def is_self_signed(self) -> bool:
        return self._leaf.issuer == self._leaf.subject

    @property
    def name(self) -> str | None:
        """The first name that it is good for."""
        try:
            names = self._leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except x509.ExtensionNotFound:
            return None
        exact = [name.lower() for name in names.get_values_for_type(x509.DNSName) if "*" not in name]
        return next(map(str, [*exact, *names.get_values_for_type(x509.IPAddress)]), None)


def supplied_certificate(chain: Path, key: Path) -> Certificate:
    for path in (chain, key):
        if not path.is_file():
            raise invalid(f"There is no file {path}; check --tls-cert and --tls-key.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(chain, key, password="")
        return Certificate(chain, key)
    except (ssl.SSLError, ValueError):
        raise invalid(f"{chain} and {key} are not a PEM certificate and its unencrypted key; check both.") from None


def own_certificate(folder: DataFolder) -> Certificate:
    if not (folder.certificate.exists() and folder.certificate_key.exists()):  # A former host has only the first.
        key = ec.generate_private_key(ec.SECP256R1())
        key_format = serialization.PrivateFormat.PKCS8
        write_private(folder.certificate_key, key.private_bytes(_PEM, key_format, serialization.NoEncryption()))
        write_private(folder.certificate, _self_signed(key).public_bytes(_PEM))
    return Certificate(folder.certificate, folder.certificate_key)


def _self_signed(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    subject, now = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Transit hub")]), datetime.now(UTC)
    names: list[x509.GeneralName] = [x509.DNSName(n) for n in ("localhost", socket.gethostname()) if n.isascii()]
    names += [x509.IPAddress(ipaddress.ip_address(address)) for address in own_addresses()]
    return (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=365))  # a host's clock may be behind
        .not_valid_after(now + timedelta(days=365 * _YEARS))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )
