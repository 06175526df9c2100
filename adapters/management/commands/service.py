from adapters.commands.service import Service
from mesh.management.base import ManagementCommand


class Command(Service, ManagementCommand):
    __doc__ = Service.__doc__
