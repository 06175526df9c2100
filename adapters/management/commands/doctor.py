from adapters.commands.doctor import Doctor
from mesh.management.base import ManagementCommand


class Command(Doctor, ManagementCommand):
    __doc__ = Doctor.__doc__
