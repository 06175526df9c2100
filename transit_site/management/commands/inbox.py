from mesh.management.base import ManagementCommand
from transit_site.commands.messages import Inbox


class Command(Inbox, ManagementCommand):
    __doc__ = Inbox.__doc__
