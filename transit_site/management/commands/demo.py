from mesh.management.base import ManagementCommand
from transit_site.commands.demo import Demo


class Command(Demo, ManagementCommand):
    __doc__ = Demo.__doc__
