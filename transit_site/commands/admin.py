from mesh.client.command import CliCommand, Options
from mesh.client.daemon_client import call_daemon
from mesh.client.enrolment import find_enrolment
from mesh.client.folder import data_folder
from mesh.client.output import Report


class Admin(CliCommand):
    """Print a link that signs you in to the admin, once, within 10 minutes.
    It works on the hub's machine and on hosts added with --operator."""

    def run(self, options: Options) -> Report:
        folder = data_folder()
        on_a_host = not folder.hub_record.exists() and find_enrolment(folder)
        link = call_daemon(folder, "admin", as_operator=True) if on_a_host else _from_the_ledger()
        return Report(link, link["url"])


def _from_the_ledger() -> dict[str, str]:
    import django

    django.setup()
    from mesh.ledger import sign_in
    from mesh.management.base import open_ledger

    open_ledger()
    return sign_in.make_link()
