"""Telegram, by long polling or by webhook."""

import asyncio
import time
from typing import Any, TypeVar

from msgspec import Struct, field

from adapters.connectors import network, payloads
from adapters.connectors.telegram import messages
from mesh.protocol.connector_settings import Setting, base_url, list_of, matching
from mesh.protocol.connectors import Connector, Heard, Inlet, Outcome, Reply, ServiceError, Stranger, Webhook
from mesh.protocol.errors import invalid
from mesh.protocol.limits import DAY

T = TypeVar("T")

REPLY_CHARACTERS = 4096
_POLL_SECONDS = 25
_EMPTY_POLL_SECONDS = 0.25  # the pause after a poll that a proxy may have cut short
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


class _Bot(messages.User):
    can_read_all_group_messages: bool = True


class _WebhookInfo(Struct):
    url: str = ""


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
        Setting("api_url", "The Bot API's URL.", base_url, default="https://api.telegram.org"),
    )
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
        return await self._hear(payloads.read_body(webhook, _Update))

    async def listen(self, inlet: Inlet) -> None:
        if self.takes_webhooks:
            secret = self.settings["webhook_secret"]
            await self._call("setWebhook", {"url": self.url, "secret_token": secret, "allowed_updates": _WANTED})
            await inlet.working()
            await asyncio.Future()
        try:
            await self._poll(inlet)
        except ServiceError as error:
            # The webhook that we registered before is ours to remove. Anybody else's is not.
            if error.status != 409 or await self._registered_url() != self.url:
                raise
            await self._call("deleteWebhook")

    async def _registered_url(self) -> str:
        try:
            return (await self._get("getWebhookInfo", _WebhookInfo)).url
        except ServiceError:
            return ""

    async def _poll(self, inlet: Inlet) -> None:
        wait = 0  # the first poll returns at once, which shows that the token works
        while True:
            query = {"timeout": wait, "allowed_updates": _WANTED, **self._offset(inlet)}
            found = await self._get("getUpdates", list[object], query, _POLL_SECONDS + network.TIMEOUT_SECONDS)
            await inlet.working()
            wait = _POLL_SECONDS
            if updates := [update for item in found if (update := payloads.convert(item, _Update))]:
                cursor = {"bot": self._bot_id, "offset": updates[-1].update_id + 1, "at": time.time()}
                await inlet.store([await self._hear(update) for update in updates], cursor)
            else:
                await asyncio.sleep(_EMPTY_POLL_SECONDS)

    def _offset(self, inlet: Inlet) -> dict[str, int]:
        """Confirms what is committed. After a day that has expired anyway, and an idle bot's ids may start lower."""
        cursor = inlet.cursor
        is_current = cursor.get("bot") == self._bot_id and time.time() - cursor["at"] < DAY
        return {"offset": cursor["offset"]} if is_current else {}

    async def _hear(self, update: _Update) -> Heard:
        message = payloads.convert(update.message, messages.Message)
        if not isinstance(update.message, dict) or not message or not message.is_from_a_person:
            return None
        if not (content := messages.content_of(message, update.message)):
            return None
        if not (trigger := "dm" if message.is_private else messages.group_trigger(message, await self._identity())):
            return None
        if not message.is_allowed(self.settings):
            return Stranger(f"user {message.sender.id} in chat {message.chat.id}")
        return messages.event_of(message, f"{self._bot_id}:{update.update_id}", content, trigger)

    async def _identity(self) -> _Bot:
        self._me = self._me or await self._get("getMe", _Bot)
        return self._me

    def check_reply(self, reply: Reply) -> None:
        self.check_length(payloads.utf16_length(reply.text), REPLY_CHARACTERS)

    async def post(self, reply: Reply) -> None:
        target = reply.target
        message = {"chat_id": target["chat_id"], "text": reply.text, "link_preview_options": {"is_disabled": True}}
        if target["topic"]:
            message["message_thread_id"] = target["topic"]
        quote = {"reply_parameters": {"message_id": target["message_id"], "allow_sending_without_reply": True}}
        try:
            await self._call("sendMessage", message if reply.mode == "root" else message | quote, writes=True)
        except _ChatMoved as moved:
            await self._call("sendMessage", message | {"chat_id": moved.chat_id}, writes=True)

    async def test(self) -> list[str]:
        bot = await self._identity()
        found = [f"bot_token is that of @{bot.username}."]
        if not bot.can_read_all_group_messages:
            found.append("Privacy mode is on: in groups it gets replies and commands, and may miss plain mentions.")
        if not self.listens:
            return [*found, f"Telegram calls only https URLs, and this one is {self.url}; set TRANSIT_PUBLIC_URL."]
        registered = await self._registered_url()
        if registered and registered != self.url:
            raise ServiceError(
                Outcome.REFUSED, "Another program holds this bot's webhook; remove it, or use a new bot."
            )
        return found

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
