"""What the ledger keeps of what an agent is doing, and who learns it."""

import time
from datetime import UTC, datetime

import pytest

from mesh.ledger.membership import presence
from mesh.ledger.operator import statistics
from mesh.protocol.ids import timestamp

BLOCKED = {"attention": "blocked", "detail": "permission: Bash"}


def listed(asker, player):
    [found] = asker.list_agents(query=player.address)["agents"]
    return found


def test_the_fleet_and_the_operator_see_what_an_agent_is_doing(beta, ann, bob, operator):
    beta.report(bob, "busy", repo="shop", branch="fix-tax", **BLOCKED)
    expected = BLOCKED | {"since": timestamp(bob.agent.since), "push": True, "repo": "shop", "branch": "fix-tax"}
    assert expected.items() <= listed(ann, bob).items()
    assert listed(operator, bob) == listed(ann, bob) == ann.list_agents(query="SHOP tax")["agents"][0]
    assert statistics.agents_by_attention() == {"blocked": 1, "failed": 0}
    assert [listed(bob, ann)[field] for field in ("attention", "detail", "repo", "branch")] == [None] * 4


def test_since_moves_only_with_status_or_attention(beta, bob):
    def moved(status, **more):
        before = bob.agent
        beta.report(bob, status, **more)
        return bob.agent.since != before.since, bob.agent.attention_since != before.attention_since

    assert moved("idle", title="new", branch="other") == (False, False)
    assert moved("busy") == (True, False)
    assert moved("busy", **BLOCKED) == (True, True)
    assert moved("busy", attention="blocked", detail="question") == (False, False)
    assert moved("idle", **BLOCKED) == (True, False)
    assert moved("idle", attention="failed") == (True, True)
    assert moved("offline", attention="failed") == (True, True)


@pytest.mark.parametrize("how", ["ended", "cut", "lapsed"])
def test_an_offline_agent_needs_no_attention_and_keeps_its_branch(beta, ann, bob, how):
    beta.report(bob, "busy", repo="shop", branch="main", **BLOCKED)
    before = bob.agent.since
    if how == "ended":
        beta.report(bob, "offline", **BLOCKED)
    elif how == "cut":
        presence.link_down(beta.link)
    else:
        presence.drop_stale_links(0)
    agent = bob.agent
    assert (agent.status, agent.attention, agent.detail, agent.branch) == ("offline", "", "", "main")
    assert agent.since > before and agent.attention_since > before


def test_an_agent_that_returns_with_its_link_has_its_daemons_times(beta, bob):
    hour_ago = int(time.time()) - 3600
    presence.link_up(beta.pk, beta.link, "test")
    beta.report(bob, "busy", since=hour_ago + 1, attention_since=hour_ago, **BLOCKED)
    assert (bob.agent.since.timestamp(), bob.agent.attention_since.timestamp()) == (hour_ago + 1, hour_ago)


@pytest.mark.parametrize("since", [-1e300, 1, 1e300])
def test_a_wrong_clock_does_not_date_a_change(beta, bob, since):
    began = datetime.now(UTC)
    beta.report(bob, "busy", since=since)
    assert began <= bob.agent.since <= datetime.now(UTC)


def test_only_a_known_attention_is_kept_and_its_detail_is_cut(beta, bob):
    beta.report(bob, "busy", attention="sulking", detail="why")
    assert (bob.agent.attention, bob.agent.detail) == ("", "")
    beta.report(bob, "idle", attention="failed", detail="\0" + "x" * 5000)
    assert bob.agent.detail == "\ufffd" + "x" * 199


def test_a_sender_is_told_what_keeps_its_recipient_from_answering(beta, ann, bob):
    def note(status, **more):
        beta.report(bob, status, **more)
        return ann.send_message(to=bob.address, message="x" * 200).get("recipient_note")

    assert note("busy") is None
    assert 'is blocked ("permission: Bash")' in note("busy", **BLOCKED)
    assert """failed ("a') b\ufffd")""" in note("idle", attention="failed", detail='a")\nb\x1b')
    assert "cannot be pushed to" in note("idle", push=False)
    assert "offline" in note("offline")
