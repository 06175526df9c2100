"""The tool catalogue and the handlers that register themselves agree."""

import inspect

import pytest

from mesh.daemon import handlers as daemon
from mesh.ledger import handlers as ledger
from mesh.ledger.delivery.notices import Words
from mesh.protocol.tools import TOOLS, Handlers, Place
from tests.support.shapes import NOTICE_KINDS


@pytest.mark.parametrize(("place", "handlers"), [(Place.HUB, ledger.HANDLERS), (Place.DAEMON, daemon.HANDLERS)])
def test_every_tool_has_a_handler_wherever_it_runs(place, handlers):
    assert handlers.keys() == {name for name, tool in TOOLS.items() if place in tool.runs_on}


@pytest.mark.parametrize(
    ("leading", "handlers"), [(["agent"], ledger.HANDLERS), (["daemon", "agent"], daemon.HANDLERS)]
)
def test_a_handler_takes_the_arguments_of_its_tool(leading, handlers):
    for name, handler in handlers.items():
        arguments = dict.fromkeys(argument.name for argument in TOOLS[name].arguments)
        assert list(inspect.signature(handler).bind(*leading, **arguments).arguments)[: len(leading)] == leading


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_a_tool_has_the_arguments_that_its_behaviour_needs(tool):
    names = {argument.name for argument in tool.arguments}
    assert tool.waits == ("timeout_seconds" in names)
    assert tool.read_only or not tool.waits
    assert "message_id" in names or not tool.keyed


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_a_tools_annotations_neither_add_an_approval_nor_lift_one(tool):
    """Left to itself, Codex asks before a tool that is destructive, or that writes in an open world."""
    assert [each.title for each in TOOLS.values()].count(tool.title) == 1 and tool.title
    assert not (tool.read_only and (tool.destructive or tool.open_world))
    assert tool.destructive or tool.open_world or not tool.needs_approval


def test_a_handler_in_the_wrong_place_or_a_second_one_is_refused():
    def list_rooms():
        pass

    with pytest.raises(ValueError, match="list_rooms"):
        Handlers(Place.DAEMON).register(list_rooms)
    on_hub = Handlers(Place.HUB)
    on_hub.register(list_rooms)
    with pytest.raises(ValueError, match="list_rooms"):
        on_hub.register(list_rooms)


def test_every_kind_of_notice_has_its_words():
    assert {words.kind for words in Words} == NOTICE_KINDS
