"""`list_agents` as far as a daemon can answer it alone."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from mesh.daemon.sessions.model import LocalAgent
from mesh.protocol import limits, presence
from mesh.protocol.ids import timestamp


def list_own_agents(agents: Iterable[LocalAgent], host: str, query: str | None) -> dict[str, Any]:
    listed = [describe(agent, host) for agent in agents if agent.status != "offline" or agent.named_by != "auto"]
    words = presence.query_words((query or "").casefold())
    found = [each for each in listed if all(word in _searched_text(each) for word in words)]
    found.sort(key=lambda each: (each["status"] == "offline", each["address"]))
    return {
        "agents": found[: limits.LISTED_AGENTS],
        "only_host": host,
        "note": f"The hub is unavailable, so this lists only the agents of this host, {host}.",
    } | ({"more": True} if len(found) > limits.LISTED_AGENTS else {})


def describe(agent: LocalAgent, host: str) -> dict[str, Any]:
    return {
        "address": f"{agent.name}@{host}",
        "harness": agent.harness,
        "status": agent.status,
        "cwd": agent.cwd,
        "title": agent.session.title if agent.session else "",
        "attention": agent.attention or None,
        "detail": agent.detail or None,
        "since": timestamp(datetime.fromtimestamp(agent.since, UTC)) if agent.since else None,
        "push": agent.push,
        "repo": agent.checkout.repo or None,
        "branch": agent.checkout.branch or None,
    }


def _searched_text(described: dict[str, Any]) -> str:
    return " ".join(described[field] or "" for field in presence.SEARCHED).casefold()
