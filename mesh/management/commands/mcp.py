from mesh.management.base import ManagementCommand
from mesh.mcp.stdio import Mcp


class Command(Mcp, ManagementCommand):
    __doc__ = Mcp.__doc__
