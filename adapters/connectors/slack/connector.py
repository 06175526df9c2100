"""Slack, by Socket Mode or by the Events API's webhook."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from adapters.connectors import network, payloads
from adapters.connectors.slack import api, files, messages
from mesh.protocol.adapters.connector_settings import (
    Setting,
    allows,
    base_url,
    items,
    list_of,
    matching,
    operator_chat_settings,
    token,
)
from mesh.protocol.adapters.connectors import (
    Connector,
    Handshake,
    Heard,
    Inlet,
    Outcome,
    Posted,
    Reply,
    ServiceError,
    Sink,
    Skipped,
    Stranger,
    Webhook,
)
from mesh.protocol.adapters.content import File
from mesh.protocol.errors import invalid

REPLY_CHARACTERS = 4000
_MARKER = "transit_reply"
_PAGES = 10
_channel_id = matching(r"[CDG][A-Z0-9_]+", "a channel id such as C012AB3CD or D012AB3CD (not a name)")
_user_id = matching(r"\*|[A-Za-z0-9_]+", "a member id such as U012AB3CD, or *")


def _operator_id(text: str) -> str:
    return matching(r"[A-Z0-9_]+", "a member id such as U012AB3CD")(text.upper())


class _Authorization(Struct):
    user_id: str = ""
    is_bot: bool = True


class _Callback(Struct):
    type: str
    challenge: str = ""
    event: dict[str, Any] = {}
    authorizations: list[_Authorization] = []


class _Frame(Struct):
    type: str = ""
    envelope_id: str = ""
    reason: str = ""
    payload: object = None


class _Identity(Struct):
    user_id: str
    user: str = ""
    team: str = ""


class _Member(Struct):
    is_bot: bool


class _MemberInfo(Struct):
    user: _Member


class _Socket(Struct):
    url: str


class _Metadata(Struct):
    event_type: str = ""
    event_payload: dict[str, Any] = {}


class _Posted(Struct):
    ts: str = ""
    text: str = ""
    bot_id: str = ""
    metadata: _Metadata = field(default_factory=_Metadata)


class _Paging(Struct):
    next_cursor: str = ""


class _Page(Struct):
    messages: list[_Posted]
    response_metadata: _Paging = field(default_factory=_Paging)


class Slack(Connector):
    title = "Slack"
    SETTINGS = (
        Setting("bot_token", "The Bot User OAuth Token (xoxb-…).", token, required=True, secret=True),
        Setting("app_token", "For Socket Mode: an app-level token (xapp-…).", token, secret=True),
        Setting("signing_secret", "For the webhook: the app's Signing Secret.", secret=True),
        Setting("allowed_users", "Who is heard: member ids, or * for everybody.", list_of(_user_id), required=True),
        *operator_chat_settings(_channel_id, _operator_id),
        Setting("api_url", "The Web API's URL.", base_url, default="https://slack.com/api"),
    )
    has_files = True
    _bot = ""

    def check_settings(self) -> None:
        if not self.listens and not self.takes_webhooks:
            raise invalid("Slack needs app_token (Socket Mode) or signing_secret (webhook); set one of them.")

    @property
    def takes_webhooks(self) -> bool:
        return bool(self.settings["signing_secret"])

    @property
    def listens(self) -> bool:
        return bool(self.settings["app_token"])

    async def receive(self, webhook: Webhook) -> Heard | Handshake:
        timestamp = payloads.fresh_timestamp(webhook, "X-Slack-Request-Timestamp")
        digest = payloads.hmac_hex(self.settings["signing_secret"], f"v0:{timestamp}:".encode(), webhook.body)
        payloads.check_header(webhook, "X-Slack-Signature", f"v0={digest}")
        callback = payloads.read_body(webhook, _Callback)
        if callback.type == "url_verification":
            return Handshake({"challenge": callback.challenge})
        return await self._hear(callback)

    async def listen(self, inlet: Inlet) -> None:
        await self._call("auth.test")  # The socket opens even for a bot that has been removed, and then stays silent.
        async with network.websocket(self.title, await self._socket_url()) as socket:
            async for data in socket:
                frame = payloads.read(data, _Frame) or _Frame()
                if frame.type == "hello":
                    await inlet.working()
                elif frame.type == "disconnect" and frame.reason == "link_disabled":
                    raise ServiceError(Outcome.REFUSED, "Socket Mode is off in the Slack app's settings; turn it on.")
                elif frame.type == "disconnect":
                    return
                elif frame.type == "events_api" and (callback := payloads.convert(frame.payload, _Callback)):
                    await inlet.store([await self._hear(callback)])
                if frame.envelope_id:
                    await socket.send(json.dumps({"envelope_id": frame.envelope_id}))

    async def _socket_url(self) -> str:
        answer = await api.call(self.settings["api_url"], self.settings["app_token"], "apps.connections.open")
        return answer.read(_Socket).url

    async def _hear(self, callback: _Callback) -> Heard:
        if callback.type == "app_rate_limited":
            return Skipped("Slack has dropped a minute's events, since the app had more than Slack sends in an hour.")
        if callback.type != "event_callback":
            return None
        if not (message := payloads.convert(callback.event, messages.Message)):
            is_a_persons = callback.event.get("type") in ("message", "app_mention") and "user" in callback.event
            return (
                Skipped("Slack sent a message that is not shaped like one; it was skipped.") if is_a_persons else None
            )
        if not message.says_something:
            return None
        # The callback names the bot, which saves a call while Slack waits its three seconds.
        bot = next((seen.user_id for seen in callback.authorizations if seen.is_bot), "") or await self._bot_user()
        if message.user == bot:
            return None
        trigger = messages.trigger_of(message, bot)
        # Any program with a person's token can post as them, and then the post has a bot_id.
        if not message.bot_id and self.is_operator(message.channel, message.user):
            is_heard = bool(trigger) and allows(self.settings["allowed_users"], message.user)
            event = messages.event_of(message, trigger, bot)
            return dataclasses.replace(event, from_operator=True, only_if_command=not is_heard)
        if not trigger:
            return None
        if not allows(self.settings["allowed_users"], message.user):
            return None if trigger == "thread" else Stranger(message.user)
        if message.bot_id and not await self._is_a_person(message.user):
            return None if trigger == "thread" else Stranger(f"{message.user} (an app's post, and perhaps a bot's)")
        return messages.event_of(message, trigger, bot)

    async def _is_a_person(self, user: str) -> bool:
        """Tells a person who posts through an app from a bot, whose posts look the same."""
        if user.lower() in items(self.settings["allowed_users"].lower()):
            return True
        try:
            answer = await self._call("users.info", data={"user": user}, timeout=network.WEBHOOK_TIMEOUT_SECONDS)
            return not answer.read(_MemberInfo).user.is_bot
        except ServiceError:
            return False

    async def _bot_user(self) -> str:
        if not self._bot:
            answer = await self._call("auth.test", timeout=network.WEBHOOK_TIMEOUT_SECONDS)
            self._bot = answer.read(_Identity).user_id
        return self._bot

    async def download(self, file: File, sink: Sink) -> None:
        await files.download(self.settings["api_url"], self.settings["bot_token"], file, sink)

    @classmethod
    def news_target(cls, chat: str, since: float) -> Mapping[str, Any]:
        return {"channel": chat, "ts": f"{since:.6f}"}

    def check_reply(self, reply: Reply) -> None:
        length = payloads.utf16_length(messages.escape(reply.text))
        self.check_length(length, REPLY_CHARACTERS, "characters (with &, < and > escaped)")

    async def post(self, reply: Reply) -> Posted:
        message = {
            "channel": reply.target["channel"],
            "text": messages.escape(reply.text),
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
            "metadata": {"event_type": _MARKER, "event_payload": {"delivery_id": reply.marker}},
        }
        thread = {} if reply.mode == "root" else {"thread_ts": reply.target["thread_ts"]}
        answer = await self._call("chat.postMessage", writes=True, json=message | thread)
        return Posted(reply.target["channel"], (payloads.read(answer.body, _Posted) or _Posted()).ts)

    async def find_post(self, reply: Reply) -> Posted | None:
        query = {"channel": reply.target["channel"], "include_all_metadata": "true", "limit": "200"}
        if reply.mode == "root":
            method, query["oldest"] = "conversations.history", reply.target["ts"]
        else:
            method, query["ts"] = "conversations.replies", reply.target["thread_ts"]
        for _ in range(_PAGES):
            page = (await self._call(method, data=query)).read(_Page)
            for posted in page.messages:
                if _is_the_reply(posted, reply):
                    return Posted(reply.target["channel"], posted.ts)
            if not (cursor := page.response_metadata.next_cursor):
                return None
            query["cursor"] = cursor
        raise ServiceError(Outcome.REFUSED, "The Slack conversation is too long to search.")

    async def test(self) -> list[str]:
        answer = await self._call("auth.test")
        identity = answer.read(_Identity)
        if api.lacks_scope(answer, "chat:write"):
            raise ServiceError(
                Outcome.REFUSED, "The bot lacks the scope chat:write; add it, and install the app again."
            )
        found = [f"bot_token is that of {identity.user} ({identity.user_id}) in {identity.team}."]
        if api.lacks_scope(answer, files.SCOPE):
            found.append(f"Files are named, but not downloaded. {files.NO_SCOPE}")
        if chat := self.settings["operator_chat"]:
            found.append(await self._test_operator_chat(chat))
        if self.listens:
            await self._socket_url()
            found.append("app_token opens Socket Mode.")
        if self.takes_webhooks:
            found.append(f"Slack checks signing_secret when you save {self.url} as the app's Request URL.")
        return found

    async def _test_operator_chat(self, chat: str) -> str:
        try:
            await self._call("conversations.history", data={"channel": chat, "oldest": "0", "limit": "1"})
        except ServiceError as error:
            raise ServiceError(error.outcome, f"The bot cannot read operator_chat {chat}. {error}") from None
        return f"The bot is in operator_chat {chat}."

    async def _call(self, method: str, **request: Any) -> network.Answer:
        return await api.call(self.settings["api_url"], self.settings["bot_token"], method, **request)


def _is_the_reply(posted: _Posted, reply: Reply) -> bool:
    if posted.metadata.event_type == _MARKER:
        return posted.metadata.event_payload.get("delivery_id") == reply.marker
    # Slack drops metadata that it dislikes, and then only warns.
    return bool(posted.bot_id) and posted.ts > reply.target["ts"] and posted.text == messages.escape(reply.text)
