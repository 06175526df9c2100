"""Telegram, by long polling or by webhook."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar
from urllib.parse import quote

from msgspec import Struct, field

from adapters.connectors import network, payloads
from adapters.connectors.telegram import content, messages
from adapters.connectors.telegram.objects import User
from mesh.protocol.adapters.connector_settings import Setting, base_url, list_of, matching, operator_chat_settings
from mesh.protocol.adapters.connectors import (
    AGENTS_POSTS,
    Connector,
    Heard,
    Inlet,
    Outcome,
    Posted,
    Reply,
    ServiceError,
    SettingsChange,
    Sink,
    Skipped,
    Stranger,
    Webhook,
)
from mesh.protocol.adapters.content import File
from mesh.protocol.errors import invalid
from mesh.protocol.limits import DAY

T = TypeVar("T")

REPLY_CHARACTERS = 4096
_POLL_SECONDS = 25
_EMPTY_POLL_SECONDS = 0.25  # the pause after a poll that a proxy may have cut short
WEBHOOK_CHECK_SECONDS = 15
_RECENT_ERROR_SECONDS = 600  # Telegram tries a failing webhook at least every two minutes.
_WANTED = ["message"]
_ids = list_of(matching(r"\*|-?[0-9]+", "a numeric id, or *"))
_bot_token = matching(r"[A-Za-z0-9_:.-]+", "as BotFather gave it, such as 123456:ABC-DEF")
_secret = matching(r"[A-Za-z0-9_-]{1,256}", "up to 256 letters, digits, _ or -")
_ADVICE = {
    401: "get the bot's token from BotFather",
    404: "check bot_token and api_url",
    409: "another program polls this bot or holds its webhook, so stop it or use another bot",
}


class _Parameters(Struct):
    retry_after: float = 0
    migrate_to_chat_id: int = 0


class _Result(Struct):
    ok: bool
    result: object = None
    description: str = ""
    parameters: _Parameters = field(default_factory=_Parameters)


class _Update(Struct):
    update_id: int
    message: object = None


class _Sent(Struct):
    message_id: int


class _Bot(User):
    can_read_all_group_messages: bool = True


class _WebhookInfo(Struct):
    url: str = ""
    pending_update_count: int = 0
    last_error_date: int = 0
    last_error_message: str = ""

    @property
    def problem(self) -> str:
        """Says why updates are not getting through. Telegram keeps an error long after it has passed."""
        if not self.pending_update_count or time.time() - self.last_error_date > _RECENT_ERROR_SECONDS:
            return ""
        return (
            f"Telegram cannot deliver to the webhook ({self.last_error_message}); "
            "check that it can reach the hub's public_url."
        )


class _Stored(Struct):
    file_path: str


class _WebhookTaken(ServiceError):
    def __init__(self) -> None:
        message = "Another program holds this bot's webhook; remove it with deleteWebhook, or use a new bot."
        super().__init__(Outcome.REFUSED, message)


class _ChatMoved(ServiceError):
    def __init__(self, chat_id: int) -> None:
        super().__init__(Outcome.REFUSED, f"The Telegram group is now the supergroup {chat_id}.")
        self.chat_id = chat_id


class Telegram(Connector):
    title = "Telegram"
    SETTINGS = (
        Setting("bot_token", "The token from BotFather.", _bot_token, required=True, secret=True),
        Setting("allowed_user_ids", "People who are heard in any chat: numeric ids, or *.", _ids),
        Setting("allowed_chat_ids", "Chats in which everybody is heard: numeric ids, or *.", _ids),
        Setting("webhook_secret", "Set it to use a webhook in place of long polling.", _secret, secret=True),
        *operator_chat_settings(
            matching(r"-?[1-9][0-9]{0,18}", "a numeric id"), matching(r"[1-9][0-9]*", "a numeric id")
        ),
        Setting("api_url", "The Bot API's URL.", base_url, default="https://api.telegram.org"),
    )
    has_files = True
    _me: _Bot | None = None

    def check_settings(self) -> None:
        if not self.settings["allowed_user_ids"] and not self.settings["allowed_chat_ids"]:
            raise invalid("Telegram needs allowed_user_ids or allowed_chat_ids; say who may steer the agent.")

    @property
    def takes_webhooks(self) -> bool:
        return bool(self.settings["webhook_secret"])

    @property
    def listens(self) -> bool:
        # With a webhook there is only its URL to register, and Telegram takes none but https.
        return not self.takes_webhooks or self.url.startswith("https:")

    @property
    def _bot_id(self) -> str:
        number, colon, _ = self.settings["bot_token"].partition(":")
        return number if colon else ""

    async def receive(self, webhook: Webhook) -> Heard:
        payloads.check_header(webhook, "X-Telegram-Bot-Api-Secret-Token", self.settings["webhook_secret"])
        return await self._hear(payloads.read_body(webhook, _Update), network.WEBHOOK_TIMEOUT_SECONDS)

    async def listen(self, inlet: Inlet) -> None:
        if self.takes_webhooks:
            await self._keep_webhook(inlet)
        try:
            await self._poll(inlet)
        except ServiceError as error:
            if error.status != 409 or not self._is_ours((await self._webhook_info()).url, inlet):
                raise
            await self._call("deleteWebhook")
            await inlet.working()

    async def _keep_webhook(self, inlet: Inlet) -> NoReturn:
        """Registers the webhook, and keeps asking Telegram whether it is still there and works."""
        is_registered = False
        while True:
            info = await self._webhook_info()
            if info.url and not self._is_ours(info.url, inlet):
                raise _WebhookTaken
            if not is_registered or info.url != self.url:
                secret = self.settings["webhook_secret"]
                await self._call("setWebhook", {"url": self.url, "secret_token": secret, "allowed_updates": _WANTED})
                await inlet.store([], {**inlet.cursor, "webhook": self.url})
                is_registered = True
            await (inlet.trouble(info.problem) if info.problem else inlet.working())
            await asyncio.sleep(WEBHOOK_CHECK_SECONDS)

    def _is_ours(self, url: str, inlet: Inlet) -> bool:
        """Says whether this integration registered the webhook, perhaps when the hub had another URL."""
        return url in (self.url, inlet.cursor.get("webhook"))

    async def _webhook_info(self) -> _WebhookInfo:
        return payloads.convert(await self._call("getWebhookInfo"), _WebhookInfo) or _WebhookInfo()

    async def _poll(self, inlet: Inlet) -> NoReturn:
        wait = 0  # the first poll returns at once, which shows that the token works
        while True:
            query = {"timeout": wait, "allowed_updates": _WANTED, **self._offset(inlet)}
            found = await self._get("getUpdates", list[object], query, _POLL_SECONDS + network.TIMEOUT_SECONDS)
            updates = [update for item in found if (update := payloads.convert(item, _Update))]
            heard = []
            for update in updates:
                heard.append(await self._hear(update, network.TIMEOUT_SECONDS))
                if isinstance(heard[-1], SettingsChange):
                    break  # The next listener judges the rest, by the new settings.
            await inlet.working()
            wait = _POLL_SECONDS
            if heard:
                offset = updates[len(heard) - 1].update_id + 1
                await inlet.store(heard, {"bot": self._bot_id, "offset": offset, "at": time.time()})
            else:
                await asyncio.sleep(_EMPTY_POLL_SECONDS)

    def _offset(self, inlet: Inlet) -> dict[str, int]:
        """Confirms what is committed. After a day that has expired anyway, and an idle bot's ids may start lower."""
        cursor = inlet.cursor
        is_current = cursor.get("bot") == self._bot_id and time.time() - cursor["at"] < DAY
        return {"offset": cursor["offset"]} if is_current else {}

    async def _hear(self, update: _Update, timeout: float) -> Heard:
        if update.message is None:
            return None
        message = payloads.convert(update.message, messages.Message)
        if not isinstance(update.message, dict) or not message:
            return Skipped(f"Telegram's update {update.update_id} is not shaped like a message, and was skipped.")
        if not message.is_from_a_person or content.is_notice(update.message):
            return messages.after_upgrade(message, self.settings)
        said = content.read(update.message)
        if not said.words and not said.parts:
            return None
        bot = await self._addressee(message, said.words, timeout)
        trigger = messages.trigger_of(message, said.words, bot)
        is_heard = bool(trigger) and message.is_allowed(self.settings)
        is_operator = not message.sender_chat and self.is_operator(str(message.chat.id), str(message.sender.id))
        if not is_heard and not is_operator:
            return None if trigger in ("", "album") else Stranger(f"user {message.sender.id} in chat {message.chat.id}")
        event = messages.event_of(message, f"{self._bot_id}:{update.update_id}", said, trigger, bot)
        return dataclasses.replace(event, from_operator=is_operator, only_if_command=not is_heard)

    async def _addressee(self, message: messages.Message, words: str, timeout: float) -> User:
        """Gives the bot. A private chat needs its name only to drop a leading mention, and can do without."""
        if not message.is_private:
            return await self._identity(timeout)
        if words.lstrip().startswith("@"):
            with contextlib.suppress(ServiceError):
                return await self._identity(timeout)
        return User()

    async def _identity(self, timeout: float = network.TIMEOUT_SECONDS) -> _Bot:
        self._me = self._me or await self._get("getMe", _Bot, timeout=timeout)
        return self._me

    async def download(self, file: File, sink: Sink) -> None:
        stored = await self._get("getFile", _Stored, {"file_id": file.source})
        api_url = self.settings["api_url"]
        url = f"{api_url}/file/bot{self.settings['bot_token']}/{quote(stored.file_path)}"
        answer = await network.download(self.title, url, sink, lambda url: network.same_server(url, api_url))
        if not answer.ok:
            raise answer.error()

    @classmethod
    def news_target(cls, chat: str, since: float) -> Mapping[str, Any]:
        return {"chat_id": int(chat), "topic": 0, "message_id": 0}

    @classmethod
    def seconds_between_news(cls, chat: str) -> float:
        """A group, whose id is negative, takes only 20 posts a minute."""
        return 3.3 if chat.startswith("-") else super().seconds_between_news(chat)

    def check_reply(self, reply: Reply) -> None:
        self.check_length(payloads.utf16_length(_text_of(reply)), REPLY_CHARACTERS)

    async def post(self, reply: Reply) -> Posted:
        target = reply.target
        message = {"chat_id": target["chat_id"], "text": _text_of(reply), "link_preview_options": {"is_disabled": True}}
        if target["topic"]:
            message["message_thread_id"] = target["topic"]
        quote = {"reply_parameters": {"message_id": target["message_id"], "allow_sending_without_reply": True}}
        try:
            return await self._send(message if reply.mode == "root" else message | quote)
        except _ChatMoved as moved:
            return await self._send(message | {"chat_id": moved.chat_id})

    async def _send(self, message: dict[str, Any]) -> Posted:
        sent = payloads.convert(await self._call("sendMessage", message, writes=True), _Sent)
        return Posted(str(message["chat_id"]), str(sent.message_id) if sent else "")

    async def test(self) -> list[str]:
        bot = await self._identity()
        found = [f"bot_token is that of @{bot.username}."]
        if not bot.can_read_all_group_messages:
            found.append("Privacy mode is on: in groups it gets replies and commands, and may miss plain mentions.")
        if chat := self.settings["operator_chat"]:
            found.append(await self._test_operator_chat(chat, bot))
        info = await self._webhook_info()
        if info.url == self.url and info.problem:
            raise ServiceError(Outcome.REFUSED, info.problem)
        if not self.listens:
            return [*found, f"Telegram calls only https URLs, and this one is {self.url}; set TRANSIT_PUBLIC_URL."]
        if info.url and info.url != self.url:
            raise _WebhookTaken
        return found

    async def _test_operator_chat(self, chat: str, bot: _Bot) -> str:
        try:
            await self._call("getChat", {"chat_id": int(chat)})
        except ServiceError as error:
            if error.outcome is not Outcome.REFUSED:
                raise
            advice = "write to the bot or add it to the group first, and check the id"
            raise ServiceError(error.outcome, f"The bot cannot reach operator_chat {chat}; {advice}. {error}") from None
        if chat.startswith("-") and not bot.can_read_all_group_messages:
            return f"The bot is in operator_chat {chat}. It hears @name and !who there only as an administrator."
        if not chat.startswith("-") and not self.is_operator(chat, chat):
            message = f"operator_chat is the private chat of the user {chat}; add that id to operator_users."
            raise ServiceError(Outcome.REFUSED, message)
        return f"The bot reaches operator_chat {chat}."

    async def _get(
        self, method: str, shape: type[T], arguments: object = None, timeout: float = network.TIMEOUT_SECONDS
    ) -> T:
        if (result := payloads.convert(await self._call(method, arguments, timeout=timeout), shape)) is None:
            raise ServiceError(Outcome.RETRY, f"Telegram's answer to {method} is not the Bot API's; check api_url.")
        return result

    async def _call(self, method: str, arguments: object = None, **options: Any) -> object:
        url = f"{self.settings['api_url']}/bot{self.settings['bot_token']}/{method}"
        answer = await network.call(self.title, "POST", url, json=arguments or {}, **options)
        result = answer.read(_Result) if answer.ok else payloads.read(answer.body, _Result) or _Result(ok=False)
        if result.ok:
            return result.result
        if result.parameters.migrate_to_chat_id:
            raise _ChatMoved(result.parameters.migrate_to_chat_id)
        detail = "; ".join(filter(None, [result.description, _ADVICE.get(answer.status)]))
        outcome = Outcome.RETRY if result.parameters.retry_after or answer.status == 409 else None
        raise answer.error(detail, outcome, result.parameters.retry_after)


def _text_of(reply: Reply) -> str:
    return reply.text if reply.kind in AGENTS_POSTS else payloads.without_mentions(reply.text)
