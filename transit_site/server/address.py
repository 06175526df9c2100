"""Where the hub listens, under which certificate, and the URL that it hands out."""

import errno
import ipaddress
import socket
from dataclasses import dataclass

from mesh.client.folder import DataFolder
from mesh.protocol.addresses import is_loopback
from mesh.protocol.errors import TransitError
from transit_site.commands.base import Options, UsageError
from transit_site.origins import bracketed, own_addresses
from transit_site.server.certificates import Certificate, own_certificate, supplied_certificate


@dataclass(frozen=True)
class Address:
    listener: socket.socket
    certificate: Certificate | None
    url: str  # for everybody
    local_url: str  # for this machine's daemon, which needs no name and no proxy

    @property
    def pin(self) -> str | None:
        """Nothing but its fingerprint can vouch for a certificate that signed itself."""
        pinned = self.certificate and self.certificate.is_self_signed and self.url.startswith("https:")
        return self.certificate.fingerprint if self.certificate and pinned else None


def open_address(folder: DataFolder, options: Options, public_url: str | None) -> Address:
    if bool(options.tls_cert) != bool(options.tls_key):
        raise UsageError("--tls-cert and --tls-key go together; give both.")
    certificate = supplied_certificate(options.tls_cert, options.tls_key) if options.tls_cert else None
    listener = _listen(options.bind.strip().strip("[]"), options.port)
    bound = listener.getsockname()[0]
    if not certificate and not public_url and not is_loopback(bound):
        certificate = own_certificate(folder)

    everywhere = ipaddress.ip_address(bound).is_unspecified
    local = "127.0.0.1" if everywhere else bound
    name = (options.tls_cert and certificate and certificate.name) or (_outward_address() if everywhere else bound)
    scheme = "https" if certificate else "http"
    return Address(
        listener,
        certificate,
        url=public_url or f"{scheme}://{bracketed(name)}:{options.port}",
        local_url=f"{scheme}://{bracketed(local)}:{options.port}",
    )


def _listen(bind: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in bind else socket.AF_INET
        listener = socket.create_server((bind, port), family=family, backlog=1024, dualstack_ipv6=bind == "::")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is in use; stop what uses it, or choose another with --port."
        elif error.errno == errno.EACCES:
            message = f"This user may not listen on port {port}; choose one above 1023 with --port."
        else:
            message = f"{bind} is not an address of this machine; give --bind one that is, or 0.0.0.0 for all."
        raise TransitError("conflict", message) from None
    listener.setblocking(False)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def _outward_address() -> str:
    """An address reaches the hub from the LAN even where its name does not resolve."""
    candidates = [ipaddress.ip_address(each) for each in own_addresses()]
    return str(next((each for each in candidates if not each.is_loopback and not each.is_link_local), "127.0.0.1"))
