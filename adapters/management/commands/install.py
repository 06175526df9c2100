from adapters.commands.install import Install
from mesh.management.base import ManagementCommand


class Command(Install, ManagementCommand):
    __doc__ = Install.__doc__
