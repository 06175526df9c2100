"""`transit.ingest/1`: any program as a channel."""

import json
import re
import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

from msgspec import Meta, Struct

from adapters.connectors import network, payloads
from mesh.protocol import limits
from mesh.protocol.adapters.connector_settings import Setting, http_url, items, list_of, one_of
from mesh.protocol.adapters.connectors import (
    INGEST_SCHEMA,
    Connector,
    Event,
    Outcome,
    Posted,
    PostKind,
    Reply,
    ServiceError,
    Webhook,
)
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import check_text

_Id = Annotated[str, Meta(min_length=1, max_length=200)]
_MetaKey = Annotated[str, Meta(max_length=64)]
_MetaValue = Annotated[str, Meta(max_length=1024)]


class _Body(Struct):
    schema: Literal["transit.ingest/1"]
    event_key: _Id
    conversation_id: _Id
    content: Annotated[str, Meta(min_length=1)]
    user: Annotated[str, Meta(max_length=200)] = ""
    trigger: Annotated[str, Meta(max_length=32)] = ""
    reply_url: str = ""
    meta: Annotated[dict[_MetaKey, _MetaValue], Meta(max_length=32)] = {}
    kind: object = None


def _reply_url(text: str) -> str:
    path = urlsplit(http_url(text)).path
    # A receiver may decode twice, take a backslash for a slash, or drop what follows a semicolon.
    if {".", ".."} & set(re.split(r"[/\\;]", unquote(unquote(path)))):
        raise ValueError("a URL with no dot segments")
    return text


def _prefix(text: str) -> str:
    if not _reply_url(text).endswith("/") or re.search("[?#]", text):
        raise ValueError("a URL that ends in /")
    return text


class Ingest(Connector):
    title = "The reply URL's server"
    route = "ingest/{name}"
    SETTINGS = (
        Setting("secret", "Signs events and replies. Made for you if left out.", secret=True, generated=True),
        Setting(
            "reply_url", "Where replies go, unless the event says. Without one, the source is one-way.", _reply_url
        ),
        Setting(
            "reply_url_prefixes",
            "What an event's own reply_url may start with: comma-separated, each ending in /.",
            list_of(_prefix, r"[\s,]+"),
        ),
        Setting("progress", "true if the receiver takes progress notes.", one_of("true", "false"), default="false"),
    )

    @property
    def takes_webhooks(self) -> bool:
        return True

    async def receive(self, webhook: Webhook) -> Event:
        timestamp = payloads.fresh_timestamp(webhook, "Transit-Timestamp")
        payloads.check_header(webhook, "Transit-Signature", self._signature(timestamp, webhook.body))
        body = payloads.read_body(webhook, _Body)
        _check(body)
        target = self._reply_target(body.reply_url)
        return Event(body.event_key, body.conversation_id, body.content, body.user, body.trigger, body.meta, target)

    def _reply_target(self, url: str) -> dict[str, str]:
        if not url:
            return {}
        try:
            _reply_url(url)
        except ValueError as expected:
            raise invalid(f"reply_url must be {expected}; correct it.") from None
        if not self._is_declared(url):
            raise invalid("reply_url starts with none of the integration's reply_url_prefixes; have it added there.")
        return {"url": url}

    def _is_declared(self, url: str) -> bool:
        return url.startswith(tuple(items(self.settings["reply_url_prefixes"])))

    def can_answer(self, target: Mapping[str, Any]) -> bool:
        return bool(target or self.settings["reply_url"])

    def check_reply(self, reply: Reply) -> None:
        if self._is_unwanted_note(reply):
            message = (
                f"The source of {reply.delivery_id} takes no progress notes; send your one reply when you are done."
            )
            raise TransitError("one_way", message)

    def _is_unwanted_note(self, reply: Reply) -> bool:
        """A receiver that has not asked for progress notes would take the first one for the reply."""
        return reply.kind is PostKind.PROGRESS and self.settings["progress"] != "true"

    async def post(self, reply: Reply) -> Posted:
        url = reply.target.get("url") or self.settings["reply_url"]
        if not url or (reply.target and not self._is_declared(url)):
            raise ServiceError(Outcome.REFUSED, "The integration's settings no longer allow this reply's URL.")
        if self._is_unwanted_note(reply):
            raise ServiceError(Outcome.REFUSED, "The integration's settings no longer allow progress notes.")
        body, timestamp = self._callback(reply), str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "Transit-Timestamp": timestamp,
            "Transit-Signature": self._signature(timestamp, body),
        }
        answer = await network.call(self.title, "POST", url, writes=True, limit=0, content=body, headers=headers)
        if not answer.ok:
            # Receivers deduplicate on delivery_id, or a note's post_id, so here a server's error is safe to retry.
            raise answer.error(outcome=Outcome.RETRY if answer.status >= 500 else None)
        return Posted()

    def _callback(self, reply: Reply) -> bytes:
        fields = {
            "schema": INGEST_SCHEMA,
            "kind": reply.kind.value,
            "source": self.name,
            "conversation_id": reply.conversation_id,
            "event_key": reply.event_key,
            "delivery_id": reply.delivery_id,
            "agent": reply.agent,
            "message": reply.text,
        }
        if reply.kind is PostKind.PROGRESS:
            fields["post_id"] = reply.post_id
        return json.dumps(fields | ({"user": reply.user} if reply.user else {}), ensure_ascii=False).encode()

    def _signature(self, timestamp: str, body: bytes) -> str:
        return "v1=" + payloads.hmac_hex(self.settings["secret"], f"{timestamp}.".encode(), body)

    async def test(self) -> list[str]:
        found = [f"Signed events are taken at {self.url}."]
        if url := self.settings["reply_url"]:
            await network.reach(self.title, url)
            return [*found, "The reply URL's server takes connections."]
        if self.settings["reply_url_prefixes"]:
            return [*found, "Replies go to each event's own reply_url."]
        return [*found, "It is one-way: set reply_url to take replies."]


def _check(body: _Body) -> None:
    if body.kind == "reply":
        raise invalid('The body has kind "reply": it is a reply of Transit\'s, so do not send it back.')
    if "trigger" in body.meta:
        raise invalid("meta may not hold trigger; give it as a field of the event.")
    if check_text(body.content, "content") > limits.BODY_BYTES:
        raise invalid(f"content has more than {limits.BODY_BYTES:,} bytes; shorten it.")
    for name in ("event_key", "conversation_id", "user", "trigger"):
        check_text(getattr(body, name), name)
    check_text("".join([*body.meta, *body.meta.values()]), "meta")
