from transit_site.commands.connect.mcp import Mcp
from transit_site.management.base import ManagementCommand


class Command(Mcp, ManagementCommand):
    __doc__ = Mcp.__doc__
