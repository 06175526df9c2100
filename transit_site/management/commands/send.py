from mesh.management.base import ManagementCommand
from transit_site.commands.messages import Send


class Command(Send, ManagementCommand):
    __doc__ = Send.__doc__
