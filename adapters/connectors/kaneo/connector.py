"""Kaneo, by its projects' webhooks. A reply is a comment on the task."""

import asyncio
import contextlib
import hashlib
import re
from collections import deque
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote

from msgspec import Struct, field, structs

from adapters.connectors import network, payloads
from mesh.protocol.adapters.connector_settings import Setting, allows, base_url, list_of, token
from mesh.protocol.adapters.connectors import (
    SIGNATURE_SECONDS,
    Connector,
    Event,
    Heard,
    Outcome,
    Posted,
    Reply,
    ServiceError,
    Stranger,
    Webhook,
)
from mesh.protocol.adapters.content import Part, Quote, Remark, Said
from mesh.protocol.errors import TransitError

_COMMENTED = re.compile(r"\A\*\*.*?\*\* commented:\n> ")
_EARLIER_TEXTS = {"oldTitle": "Former title", "oldDescription": "Former description"}
_ACTIVITY_PAUSE_SECONDS = 0.3
_MENTION = re.compile(r"<(?=kaneo-mention)", re.IGNORECASE)


class _Named(Struct):
    id: str = ""
    name: str = ""


class _Task(Struct):
    id: str = ""
    title: str = ""
    status: str = ""
    url: str = ""


class _Notice(Struct):
    event: str
    timestamp: str = ""
    project: _Named = field(default_factory=_Named)
    task: _Task = field(default_factory=_Task)
    actor: _Named = field(default_factory=_Named)
    data: dict[str, Any] = {}

    @property
    def comment(self) -> str:
        return _COMMENTED.sub("", str(self.data.get("comment", "")))


class _Session(Struct):
    user: _Named


class _Activity(Struct, rename="camel"):
    type: str = ""
    user_id: str = ""


class _Comment(Struct, rename="camel"):
    user_id: str = ""
    content: str = ""
    created_at: str = ""


class Kaneo(Connector):
    title = "Kaneo"
    SETTINGS = (
        Setting("api_base", "Such as https://kaneo.example.com/api.", base_url, required=True),
        Setting("bot_key", "An API key of the bot's own Kaneo user.", token, required=True, secret=True),
        Setting("webhook_secret", "The webhook's secret. Made for you if left out.", secret=True, generated=True),
        Setting("allowed_users", "Who is heard: user ids, or * for everybody.", list_of(token), default="*"),
    )

    def __init__(self, name: str, settings: Mapping[str, str], url: str) -> None:
        super().__init__(name, settings, url)
        self._bot = ""
        self._said: deque[tuple[str, str]] = deque(maxlen=32)

    @property
    def takes_webhooks(self) -> bool:
        return True

    async def receive(self, webhook: Webhook) -> Heard:
        signature = payloads.hmac_hex(self.settings["webhook_secret"], webhook.body)
        payloads.check_header(webhook, "X-Kaneo-Signature", signature)
        notice = payloads.read_body(webhook, _Notice)
        if (at := _moment(notice.timestamp)) and abs(at - webhook.now) > SIGNATURE_SECONDS:
            message = (
                f"The event's timestamp is not within {SIGNATURE_SECONDS} s of the hub's clock; check both clocks."
            )
            raise TransitError("unauthorized", message)
        if not notice.event.startswith("task.") or not notice.task.id:
            return None
        notice, bot = await asyncio.gather(self._with_its_actor(notice), self._bot_if_known())
        # Kaneo tries each event once, so a failed look-up of the bot must not lose it.
        if notice.actor.id == bot if bot else (notice.task.id, notice.comment) in self._said:
            return None
        if not allows(self.settings["allowed_users"], notice.actor.id):
            return Stranger(notice.actor.id or f"{notice.event} of the task {notice.task.id} (by an unknown user)")
        # Kaneo gives its events no id, but their timestamps keep two bodies from being equal.
        return _event(notice, hashlib.sha256(webhook.body).hexdigest(), at or webhook.now)

    async def _with_its_actor(self, notice: _Notice) -> _Notice:
        """Kaneo gives a new task's assignee as the actor. Only the task's activity says who created it."""
        if notice.event != "task.created":
            return notice
        assignee, creator = notice.actor, ""
        with contextlib.suppress(ServiceError, TimeoutError):
            async with asyncio.timeout(network.WEBHOOK_TIMEOUT_SECONDS):
                if not (creator := await self._creator(notice.task)):
                    await asyncio.sleep(_ACTIVITY_PAUSE_SECONDS)  # Kaneo writes it while it sends the event.
                    creator = await self._creator(notice.task)
        data = notice.data | ({"assignee": assignee.name or assignee.id} if assignee.id else {})
        return structs.replace(notice, actor=assignee if creator == assignee.id else _Named(creator), data=data)

    async def _creator(self, task: _Task) -> str:
        activities = (await self._call("GET", f"activity/{quote(task.id, '')}")).read(list[_Activity])
        return next((activity.user_id for activity in activities if activity.type == "created"), "")

    async def _bot_if_known(self) -> str:
        with contextlib.suppress(ServiceError):
            await self._bot_user(network.WEBHOOK_TIMEOUT_SECONDS)
        return self._bot

    async def _bot_user(self, timeout: float = network.TIMEOUT_SECONDS) -> str:
        self._bot = self._bot or (await self._user(timeout)).id
        return self._bot

    async def _user(self, timeout: float = network.TIMEOUT_SECONDS) -> _Named:
        answer = await self._call("GET", "auth/get-session", timeout=timeout)
        session = payloads.read(answer.body, _Session)
        if not session or not session.user.id:
            raise ServiceError(Outcome.REFUSED, "Kaneo knows no user for bot_key; check it and api_base.")
        return session.user

    async def post(self, reply: Reply) -> Posted:
        content = _disarm(reply.text)
        self._said.append((reply.target["task_id"], content))
        answer = await self._call("POST", _comments(reply), writes=True, json={"content": content})
        self._bot = self._bot or answer.read(_Comment).user_id
        return Posted()

    async def find_post(self, reply: Reply) -> Posted | None:
        comments = (await self._call("GET", _comments(reply))).read(list[_Comment])
        authors = {
            comment.user_id
            for comment in comments
            if comment.content == _disarm(reply.text) and (_moment(comment.created_at) or 2**40) >= reply.target["at"]
        }
        return Posted() if authors and await self._bot_user() in authors else None

    async def test(self) -> list[str]:
        user = await self._user()
        return [f"bot_key is that of {user.name} ({user.id}).", f"Each project's webhook must point at {self.url}."]

    async def _call(self, method: str, path: str, **request: Any) -> network.Answer:
        url = f"{self.settings['api_base'].removesuffix('/api')}/api/{path}"
        key = self.settings["bot_key"]
        # The session route reads only x-api-key.
        headers = {"x-api-key": key} if path.startswith("auth/") else {"Authorization": f"Bearer {key}"}
        answer = await network.call(self.title, method, url, headers=headers, **request)
        if not answer.ok:
            advice = {401: "bot_key is wrong or revoked; set a new one", 403: "let the bot's user update tasks"}
            raise answer.error(advice.get(answer.status, ""))
        return answer


def _event(notice: _Notice, key: str, at: float) -> Event:
    task = notice.task
    meta = {"project": notice.project.name, "task": task.title, "status": task.status, "url": task.url}
    words, parts = _said_in(notice)
    return Event(
        key=key,
        conversation_id=task.id,
        content=words,
        parts=parts,
        user=notice.actor.name or notice.actor.id,
        trigger=notice.event,
        meta={name: value for name, value in meta.items() if value},
        reply_target=None if notice.event == "task.deleted" else {"task_id": task.id, "at": at},
    )


def _said_in(notice: _Notice) -> Said:
    """A task's title and its former texts may be anybody's words, so they are kept apart from the actor's."""
    task = f"{notice.task.title} ({notice.task.url or notice.task.id})"
    details = [
        f"{name}: {value}" for name, value in notice.data.items() if name not in ("title", "comment", *_EARLIER_TEXTS)
    ]
    if notice.event == "task.comment_created":
        return Said("\n".join([notice.comment, *details]), [Remark(f"Comment on the task {task}")])
    if notice.event == "task.created":
        return Said("\n".join([f"Task created: {task}", *details]), [])
    parts: list[Part] = [Remark(f"About the task {task}")]
    parts += [
        Quote("", str(notice.data[name]), how=how) for name, how in _EARLIER_TEXTS.items() if notice.data.get(name)
    ]
    return Said("\n".join([f"Task {notice.event.removeprefix('task.').replace('_', ' ')}", *details]), parts)


def _comments(reply: Reply) -> str:
    return f"comment/{quote(reply.target['task_id'], '')}"


def _disarm(text: str) -> str:
    return _MENTION.sub("&lt;", text)


def _moment(timestamp: str) -> float | None:
    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except (ValueError, OverflowError):
        return None
