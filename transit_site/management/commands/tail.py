from mesh.management.base import ManagementCommand
from transit_site.commands.tail import Tail


class Command(Tail, ManagementCommand):
    __doc__ = Tail.__doc__
