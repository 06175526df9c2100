from mesh.client.enrolment import is_away_from_hub
from mesh.client.folder import data_folder
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.hub import set_up_django
from transit_site.commands.output import Report
from transit_site.commands.talk.as_caller import call_daemon_as_operator


class Admin(CliCommand):
    """Print a link that signs you in to the console, once, within 10 minutes.
    It works on the hub's machine and on hosts added with --operator."""

    def run(self, options: Options) -> Report:
        folder = data_folder()
        link = call_daemon_as_operator(folder, "admin") if is_away_from_hub(folder) else _from_the_ledger()
        return Report(link, link["url"])


def _from_the_ledger() -> dict[str, str]:
    set_up_django()
    from transit_site.commands import ledger

    return ledger.make_sign_in_link()
