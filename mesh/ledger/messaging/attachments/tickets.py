"""Signs and checks the URLs of attachments. A check needs no database, and comes before any of a body is read."""

from typing import NamedTuple

from django.conf import settings
from django.core.signing import BadSignature, TimestampSigner

from mesh.protocol.errors import TransitError

LIFETIME_SECONDS = 15 * 60


class Tickets(NamedTuple):
    prefix: str
    tool: str

    def issue(self, uid: str, number: int) -> str:
        return settings.TRANSIT_URL + self.path(uid, number)

    def path(self, uid: str, number: int) -> str:
        """Leaves out the hub's URL, for a browser, which may know the hub by another name."""
        return self.prefix + self._signer().sign(f"{uid}.{number}")

    def read(self, path: str) -> tuple[str, int]:
        try:
            uid, number = self._signer().unsign(path.removeprefix(self.prefix), LIFETIME_SECONDS).split(".")
        except BadSignature:
            raise TransitError("forbidden", f"This url is wrong or has expired; call {self.tool} again.") from None
        return uid, int(number)

    def _signer(self) -> TimestampSigner:
        return TimestampSigner(sep=".", salt=self.prefix)


UPLOAD = Tickets("/api/uploads/", "upload_attachment")  # Its number is the declared size.
DOWNLOAD = Tickets("/api/downloads/", "download_attachment")  # Its number is the asking agent's pk.
