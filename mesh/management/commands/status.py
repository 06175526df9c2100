from mesh.client.commands.status import Status
from mesh.management.base import ManagementCommand


class Command(Status, ManagementCommand):
    __doc__ = Status.__doc__
