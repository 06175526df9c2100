from transit_site.commands.administer.room import RoomCommand
from transit_site.management.base import ManagementCommand


class Command(RoomCommand, ManagementCommand):
    __doc__ = RoomCommand.__doc__
