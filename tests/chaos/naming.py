"""Renames, take-overs and releases.

An agent is written to only at names that nobody else has ever had, so the checker knows whose each message is. The one
name that agents pass among themselves gets no mail. The names on one host change one at a time.
"""

import random
import time

from tests.chaos.history import Period
from tests.chaos.nemesis import Fault
from tests.chaos.players import PATIENCE_SECONDS, Agent
from tests.support.agents import Refused
from tests.support.basics import unique

_PASSED_ON = "lead"
_TEMPS_WRITTEN_TO = 3


def names_of(node):
    return f"{node.name}'s names"


def of_name(world, agent, weight):
    def by_agent(last):
        with world.targets.holding(names_of(agent.node)):
            address = _claim_new_name(world, agent)
        # Nobody could learn of a name that the hub has not heard.
        if agent.agreed_address() == address:
            world.history.names[address].end()
            agent.addresses.append(address)

    def by_operator(last):
        with world.targets.holding(names_of(agent.node)):
            unheard = _rename_as_operator(world, agent)
        agent.agreed_address()
        unheard.end()

    target = f"{agent}'s name"
    return [
        Fault("rename by the agent", target, weight, by_agent),
        Fault("rename by the operator", target, weight / 2, by_operator),
    ]


def of_absent_host(world, node, proxy, weight):
    """The agent and the operator both rename it, while neither hears of the other."""
    agents = world.agents_on(node)

    def rename_apart(last):
        agent = random.choice(agents)
        with world.targets.holding(names_of(node), f"{node.name}'s link"):
            proxy.cut()
            try:
                unheard = _rename_as_operator(world, agent)
                _claim_new_name(world, agent)
                last()
            finally:
                proxy.mend()
        agent.agreed_address()
        unheard.end()

    return [Fault("rename while the host is away", f"{node.name}'s absence", weight, rename_apart, (0.05, 1))]


def of_passed_name(world, node, weight):
    agents = world.agents_on(node)

    def pass_on(last):
        """The next agent asks for the name too early as well, which must not get it the holder's inbox."""
        with world.targets.holding(names_of(node)):
            holders = [each for each in agents if each.call("whoami")["address"] == f"{_PASSED_ON}@{node.name}"]
            taker = random.choice([each for each in agents if each not in holders])
            for holder in holders:
                _ask_for_passed_name(taker)
                _claim_new_name(world, holder)
            return _ask_for_passed_name(taker)

    return [Fault("pass a name on", f"the name {_PASSED_ON}@{node.name}", weight, pass_on)]


class Temps:
    """A host's short-lived agents. One is live at a time, until it takes over `role` or is released."""

    def __init__(self, world, role, correspondents):
        self._world, self._role, self.node, self.correspondents = world, role, role.node, correspondents
        self.all = []
        self._hire()

    def faults(self, weight):
        target = f"{self.node.name}'s temp"
        return [Fault("take over", target, weight, self._take_over), Fault("release", target, weight, self._release)]

    def choose_recipient(self):
        temp = random.choice([self.all[-1], random.choice(self.all[-_TEMPS_WRITTEN_TO:])])
        return temp.address, [temp]

    def resume_unreleased(self):
        """Brings back those whose release a restore has undone, so that they get their mail."""
        for temp in self.all:
            if temp.released and self._is_current(temp):
                temp.conversation.start()

    def _hire(self):
        given = Period()
        temp = Agent(self.node, unique("temp"))
        self._world.callback(temp.conversation.kill)
        assert temp.agreed_address() == temp.address
        self._world.history.names[temp.address] = given.end()
        self.all.append(temp)

    def _take_over(self, last):
        """Both agents have mail waiting as they become one."""
        temp, role = self.all[-1], self._role
        with self._world.targets.holding(role.address, names_of(self.node)):
            temp.agreed_address()
            name = role.agreed_address().partition("@")[0]
            role.conversation.kill()
            temp.conversation.refusal = "busy"
            last()
            temp.hand_conversation_to(role)
            temp.call("claim_name", name=name, take_over=True)
            temp.conversation.refusal = None
            role.conversation = temp.conversation
            role.agreed_address()
        self._hire()

    def _release(self, last):
        temp = self.all[-1]
        temp.conversation.kill()
        last()
        with self._world.targets.holding(names_of(self.node)):
            self._role.agreed_address()  # A hub that was restored knows the temp again.
            temp.released, deadline = Period(), time.monotonic() + PATIENCE_SECONDS
            while self._is_current(temp):
                assert time.monotonic() < deadline, f"{temp} cannot be released"
                self._world.mesh.hub.run("name", "release", temp.address)  # This fails while it looks live.
            temp.released.end()
        self._hire()

    def _is_current(self, temp):
        return self._world.query(f"SELECT 1 FROM mesh_agent WHERE address = '{temp}' AND retired_at IS NULL")


def _ask_for_passed_name(agent):
    try:
        agent.call("claim_name", name=_PASSED_ON)
    except Refused as refused:
        if refused.code != "name_taken":
            raise
        return False
    return True


def _claim_new_name(world, agent):
    given = Period()
    address = agent.call("claim_name", name=unique(agent.name))["address"]
    world.history.names[address] = given.end()
    return address


def _rename_as_operator(world, agent):
    """Gives the period in which the daemon may not have heard of the name, for the caller to end."""
    given = Period()
    address = world.command("name", "rename", agent.address, unique(agent.name))["address"]
    world.history.names[address] = given.end()
    world.history.unheard[address] = Period(given.began)
    agent.addresses.append(address)
    return world.history.unheard[address]
