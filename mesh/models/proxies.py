from mesh.models.agents import Agent


class Guest(Agent):
    """The agents that have a token and no daemon, for pages of their own in the console."""

    class Meta:
        proxy = True
