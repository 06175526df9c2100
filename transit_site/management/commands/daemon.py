from mesh.management.base import ManagementCommand
from transit_site.commands.daemon import RunDaemon


class Command(RunDaemon, ManagementCommand):
    __doc__ = RunDaemon.__doc__
