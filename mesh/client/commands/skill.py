from mesh.client.command import CliCommand, Options
from mesh.client.output import Report
from mesh.client.skill import skill_text


class Skill(CliCommand):
    """Print the skill that teaches agents to use Transit, as in: transit skill >> AGENTS.md"""

    def run(self, options: Options) -> Report:
        text = skill_text()
        return Report({"skill": text}, text.removesuffix("\n"))
