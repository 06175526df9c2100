import asyncio
import signal
import tempfile
from pathlib import Path

from mesh.protocol.errors import TransitError
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.output import Report, Table, say
from transit_site.demo.story import Story


class Demo(CliCommand):
    """Watch two agents on two hosts hold a conversation while their hub is killed and restarted, and then one be told
    that the other has stalled on its request. It all runs in a throwaway folder on this machine, touches no mesh of
    yours, and fails if a message is lost."""

    def run(self, options: Options) -> Report:
        with tempfile.TemporaryDirectory(prefix="transit-demo-", ignore_cleanup_errors=True) as root:
            story = Story(Path(root), narrate=(lambda line: None) if options.json else say)
            asyncio.run(_tell(story))
        if lost := story.lost():
            raise TransitError("internal", f"The demo lost {', '.join(lost)}; please report this.")
        return Report(
            {"sent": len(story.sent), "lost": 0, "deliveries": story.ledger},
            Table(story.ledger, ["id", "from", "to", "state"], ""),
            f"\nAll {len(story.sent)} messages arrived, and none was lost. Start a mesh of your own: transit serve",
        )


async def _tell(story: Story) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the demo's processes end with it
        asyncio.get_running_loop().add_signal_handler(number, signal.raise_signal, signal.SIGINT)
    try:
        await story.tell()
    except BaseExceptionGroup as group:  # the MCP client wraps whatever passes through it
        failure: BaseException = group
        while isinstance(failure, BaseExceptionGroup):
            failure = failure.exceptions[0]
        raise failure from None
