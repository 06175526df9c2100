from mesh.management.base import ManagementCommand
from transit_site.commands.serve import Serve


class Command(Serve, ManagementCommand):
    __doc__ = Serve.__doc__
