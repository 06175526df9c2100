from adapters.commands.install import Uninstall
from mesh.management.base import ManagementCommand


class Command(Uninstall, ManagementCommand):
    __doc__ = Uninstall.__doc__
