from mesh.management.base import ManagementCommand
from transit_site.commands.restore import Restore


class Command(Restore, ManagementCommand):
    __doc__ = Restore.__doc__
