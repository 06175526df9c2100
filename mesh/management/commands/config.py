from mesh.client.commands.config import Config
from mesh.management.base import ManagementCommand


class Command(Config, ManagementCommand):
    __doc__ = Config.__doc__
