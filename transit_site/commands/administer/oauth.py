import argparse

from transit_site.commands.base import Actions, CliCommand, Options
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report, Table


class OAuthCommand(CliCommand):
    """See and revoke the consents with which OAuth clients act as guests."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        actions.add("list", _list, "List each client with its guest")
        revoke = actions.add("revoke", _revoke, "End one client's tokens; its guest stays")
        revoke.add_argument("id", metavar="ID", help="from `transit oauth list`")


def _list(options: Options) -> Report:
    listed = call_operation("oauth.list").result
    columns = ["id", "guest", "client", "redirect_uri", "renewed_at"]
    return Report(listed, Table(listed["consents"], columns, "No OAuth client is connected."))


def _revoke(options: Options) -> Report:
    revoked = call_operation("oauth.revoke", id=options.id).result
    return Report(revoked, f"Revoked {revoked['id']}, with which a client acted as {revoked['guest']}.")
