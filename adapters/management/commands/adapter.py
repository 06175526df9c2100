from adapters.commands.adapter import Adapter
from mesh.management.base import ManagementCommand


class Command(Adapter, ManagementCommand):
    __doc__ = Adapter.__doc__
