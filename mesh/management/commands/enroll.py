from mesh.client.commands.enroll import Enroll
from mesh.management.base import ManagementCommand


class Command(Enroll, ManagementCommand):
    __doc__ = Enroll.__doc__
