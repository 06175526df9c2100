"""The visibility policy denies by default, and is the only rule that looks at an agent's kind."""

import ast

import pytest

from mesh.ledger.agents import directory, visibility
from mesh.ledger.agents.visibility import Exposure, Relations, Right
from mesh.ledger.handlers import authorise
from mesh.models import Agent
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import PERMISSIONS, TOOLS
from tests.support.guest_cast import befriend
from tests.support.source import modules


@pytest.fixture
def alien(beta, ann):
    """An agent of an unknown kind, with all that would give another kind access."""
    player = beta.player("alien")
    befriend(player, ann)
    Agent.objects.filter(pk=ann.agent.pk).update(listed=True)
    Agent.objects.filter(pk=player.agent.pk).update(kind="alien", listed=True, granted=",".join(PERMISSIONS))
    return player


def test_every_kind_has_a_policy():
    assert set(visibility.POLICIES) == set(Agent.Kind)


def test_an_unknown_kind_may_learn_and_do_nothing(alien, ann, operator):
    agent = alien.agent
    assert not any(visibility.may(agent, right) for right in Right)
    assert visibility.permissions_of(agent) == []
    assert not visibility.visible_to(agent).exists()
    for other in (ann, operator, alien):
        assert not Relations.between(agent, other.agent).may_write(agent, other.agent)
        assert alien.refusal("send_message", to=other.address, message="hello") == "forbidden"
    for tool in TOOLS.values():
        with pytest.raises(TransitError) as error:
            authorise(alien.caller, tool)
        assert error.value.code == "forbidden"


def test_an_unknown_kind_shows_nothing(alien, ann, bob):
    assert not any(visibility.exposes(alien.agent, exposure) for exposure in Exposure)
    assert [each["address"] for each in ann.list_agents()["agents"]] == ["ann@alpha", "bob@beta"]
    assert directory.public_directory() == {"agents": [{"address": "ann@alpha"}]}
    assert bob.refusal("send_message", to=alien.address, message="hello") == "contact_required"
    sent = ann.send_message(to=alien.address, message="hello")
    alien.acknowledge(sent["id"])
    assert sent["recipient_status"] is None
    assert ann.message_status(id=sent["id"])["recipients"][0]["state"] == "queued"


def looks_at_the_kind(node):
    if isinstance(node, ast.Compare):
        return "Agent.Kind." in ast.unparse(node)
    return isinstance(node, ast.Attribute) and node.attr in ("is_guest", "is_fleet", "is_operator")


def test_no_rule_outside_the_policy_looks_at_the_kind_of_an_agent():
    """The admin is left out, since it asks only which page and buttons to show the operator."""
    trees = modules("mesh/ledger", "mesh/hub", "mesh/models", "transit_site")
    looking = {path for path, tree in trees.items() if any(map(looks_at_the_kind, ast.walk(tree)))}
    assert looking - {"mesh/ledger/agents/visibility.py"} == {"mesh/models/agents.py"}  # It defines the properties.
