from transit_site.commands.administer.name import NameCommand
from transit_site.management.base import ManagementCommand


class Command(NameCommand, ManagementCommand):
    __doc__ = NameCommand.__doc__
