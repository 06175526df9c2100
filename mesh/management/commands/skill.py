from mesh.client.commands.skill import Skill
from mesh.management.base import ManagementCommand


class Command(Skill, ManagementCommand):
    __doc__ = Skill.__doc__
