"""A machine's membership of a mesh: where its hub is, its token, and whom it trusts to be the hub."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mesh.client.config import load_config
from mesh.client.folder import DataFolder, read_record, write_private, write_record
from mesh.protocol.errors import TransitError

if TYPE_CHECKING:
    import ssl


class Enrolment(NamedTuple):
    url: str
    host: str = ""
    host_id: str = ""
    device_token: str = ""
    pinned_certificate: str = ""  # PEM; the hub must present this very one, under any name
    authority: str = ""  # PEM; trusted in place of the system's

    def save(self, folder: DataFolder) -> None:
        write_record(folder.enrolment, self._asdict())

    def certificate_file(self, folder: DataFolder) -> Path | None:
        """Gives a file by which other programs, such as curl, can trust the hub. A host's is written as needed."""
        if folder.hub_record.exists():
            return hubs_own_certificate(folder)
        if not (pem := (self.pinned_certificate or self.authority).encode()):
            folder.certificate.unlink(missing_ok=True)  # It is that of an earlier enrolment.
            return None
        if not folder.certificate.exists() or folder.certificate.read_bytes() != pem:
            write_private(folder.certificate, pem)
        return folder.certificate

    def tls(self) -> "ssl.SSLContext | None":
        if not self.url.startswith("https:"):
            return None
        import ssl  # slow to load, and most commands never connect

        context = ssl.create_default_context(cadata=self.pinned_certificate or self.authority or None)
        if self.pinned_certificate:
            context.check_hostname = False
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


def find_enrolment(folder: DataFolder) -> Enrolment | None:
    record = read_record(folder.enrolment)
    return Enrolment(**{key: record[key] for key in Enrolment._fields if key in record}) if "url" in record else None


def require_enrolment(folder: DataFolder) -> Enrolment:
    if enrolment := find_enrolment(folder):
        return enrolment
    raise TransitError(
        "not_set_up",
        f"{folder.root} is not enrolled; paste the line that `transit host add NAME` prints on the hub, "
        "or start a mesh with `transit serve`.",
    )


def hubs_own_certificate(folder: DataFolder) -> Path | None:
    """On the hub's machine, gives the file of its certificate if no authority vouches for that."""
    record = read_record(folder.hub_record)
    return Path(record.get("certificate") or folder.certificate) if record.get("pin") else None


def has_ledger(folder: DataFolder) -> bool:
    """Whether this is the hub's machine, or has the hub's database at hand."""
    return folder.hub_record.exists() or bool(load_config(folder)["database_url"])


def is_away_from_hub(folder: DataFolder) -> bool:
    """Whether this is an enrolled machine other than the hub's."""
    return not folder.hub_record.exists() and folder.enrolment.exists()


def require_hub(folder: DataFolder) -> None:
    """Keeps a hub's command from making a second ledger on another machine."""
    if read_record(folder.hub_record).get("ready"):
        return
    if folder.hub_record.exists():
        raise TransitError("not_set_up", "The hub is still setting itself up; wait for `transit serve`, or start it.")
    if enrolment := find_enrolment(folder):
        raise not_the_hub(enrolment)
    raise TransitError("not_set_up", f"There is no hub in {folder.root}; start one with `transit serve`.")


def not_the_hub(enrolment: Enrolment) -> TransitError:
    return TransitError("not_set_up", f"This machine is not the hub; run this command on the hub, {enrolment.url}.")
