from mesh.client.skill import skill_text
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.output import Report


class Skill(CliCommand):
    """Print the skill that teaches agents to use Transit, as in: transit skill >> AGENTS.md"""

    def run(self, options: Options) -> Report:
        text = skill_text()
        return Report({"skill": text}, text.removesuffix("\n"))
