from mesh.management.base import ManagementCommand
from transit_site.commands.admin import Admin


class Command(Admin, ManagementCommand):
    __doc__ = Admin.__doc__
