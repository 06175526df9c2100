"""Gmail, by polling the mailbox's history."""

import asyncio
import base64
import re
import time
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import quote

from adapters.connectors.gmail import mail
from adapters.connectors.gmail.api import Api
from adapters.connectors.gmail.resources import Labels, Message, Page, Profile
from mesh.protocol.connector_settings import (
    Setting,
    allows,
    base_url,
    http_url,
    items,
    list_of,
    matching,
    seconds,
    token,
)
from mesh.protocol.connectors import Connector, Event, Heard, Inlet, Outcome, Reply, ServiceError, Stranger
from mesh.protocol.limits import MIB

_RAW_BYTES = 72 * MIB  # the 50 MB that Gmail accepts, in base64
_FETCH_SECONDS = 120
_RESYNC_OVERLAP_SECONDS = 3600
_NEVER_HEARD = frozenset({"SENT", "DRAFT", "SPAM", "TRASH"})
_LABEL_ID = re.compile(r"Label_\w+|CATEGORY_[A-Z]+|INBOX|IMPORTANT|STARRED|UNREAD|SENT|DRAFT|SPAM|TRASH")
_SENDING_SCOPES = ("gmail.send", "gmail.compose", "gmail.modify", "mail.google.com/")
_senders = list_of(matching(r"\*|[^@<>]*@[^@<>]+", "an address, an @domain, or *"))
_labels = list_of(str, ",")


class _Mailbox(NamedTuple):
    address: str
    required: set[str]
    excluded: set[str]


class Gmail(Connector):
    title = "Gmail"
    SETTINGS = (
        Setting("client_id", "The OAuth client's id.", token, required=True),
        Setting("client_secret", "The OAuth client's secret.", token, required=True, secret=True),
        Setting("refresh_token", "With the scopes gmail.readonly and gmail.send.", token, required=True, secret=True),
        Setting("allowed_users", "Who is heard: addresses, @domains, or * for everybody.", _senders, required=True),
        Setting("labels_require", "Only mail with all these labels is heard.", _labels),
        Setting("labels_exclude", "Mail with any of these labels is not.", _labels),
        Setting("poll_seconds", "The pause between polls.", seconds(0.1, 3600), default="60"),
        Setting("api_url", "The Gmail API's URL.", base_url, default="https://gmail.googleapis.com"),
        Setting("token_url", "Google's token URL.", http_url, default="https://oauth2.googleapis.com/token"),
    )

    def __init__(self, name: str, settings: Mapping[str, str], url: str) -> None:
        super().__init__(name, settings, url)
        self._api = Api(settings)
        # The mails past the cursor that are done. Without it, a backlog larger than the quota would never end.
        self._taken: set[str] = set()

    @property
    def listens(self) -> bool:
        return True

    async def listen(self, inlet: Inlet) -> None:
        profile = await self._profile()
        mailbox = await self._mailbox(profile)
        if inlet.cursor.get("mailbox") != mailbox.address:
            started = time.time()
            if not inlet.cursor:
                await self._take_early_mail(inlet, mailbox)
            await self._advance(inlet, mailbox, profile.history_id, started)
        while True:
            await self._poll(inlet, mailbox)
            await asyncio.sleep(float(self.settings["poll_seconds"]))

    async def _take_early_mail(self, inlet: Inlet, mailbox: _Mailbox) -> None:
        """What came between the adding of the integration and its first look at the history."""
        try:
            early = await self._listed_since(inlet.since)
        except ServiceError as error:
            if error.outcome is not Outcome.REFUSED:
                raise
        else:
            await self._take(early, inlet, mailbox, not_before=inlet.since)

    async def _poll(self, inlet: Inlet, mailbox: _Mailbox) -> None:
        started = time.time()
        try:
            added, history_id = await self._added_since(inlet.cursor["history_id"])
        except ServiceError as error:
            if error.status != 404:
                raise
            # The history has expired. Its new start is taken first, so that no mail falls between the two.
            history_id = (await self._profile()).history_id
            added = await self._listed_since(max(inlet.since, inlet.cursor["at"] - _RESYNC_OVERLAP_SECONDS))
        await inlet.working()
        await self._take(added, inlet, mailbox)
        if history_id and str(history_id) != inlet.cursor["history_id"]:
            await self._advance(inlet, mailbox, history_id, started)

    async def _take(self, ids: list[str], inlet: Inlet, mailbox: _Mailbox, not_before: float = 0) -> None:
        for message_id in ids:
            if message_id and message_id not in self._taken:
                await inlet.store([await self._fetch(message_id, inlet, mailbox, not_before)])
                self._taken.add(message_id)

    async def _advance(self, inlet: Inlet, mailbox: _Mailbox, history_id: str | int, at: float) -> None:
        await inlet.store([], {"mailbox": mailbox.address, "history_id": str(history_id), "at": at})
        self._taken.clear()

    async def _added_since(self, history_id: str) -> tuple[list[str], str | int]:
        query = {"startHistoryId": history_id, "historyTypes": "messageAdded", "labelId": "INBOX"}
        pages = [page async for page in self._pages("history", query)]
        added = [item.message.id for page in pages for change in page.history for item in change.messages_added]
        return added, pages[-1].history_id

    async def _listed_since(self, since: float) -> list[str]:
        pages = self._pages("messages", {"q": f"after:{int(since)}", "labelIds": "INBOX"})
        return [message.id async for page in pages for message in page.messages][::-1]

    async def _pages(self, path: str, query: dict[str, str]) -> AsyncIterator[Page]:
        while True:
            page = (await self._api.call("GET", path, params=query)).read(Page)
            yield page
            if not page.next_page_token:
                return
            query = query | {"pageToken": page.next_page_token}

    async def _fetch(self, message_id: str, inlet: Inlet, mailbox: _Mailbox, not_before: float) -> Heard:
        path = f"messages/{quote(message_id, '')}"
        try:
            answer = await self._api.call(
                "GET", path, params={"format": "raw"}, limit=_RAW_BYTES, timeout=_FETCH_SECONDS
            )
        except ServiceError as error:
            if error.status not in (400, 404, 413):
                raise
            if error.status != 404:  # which only says that it was deleted
                await inlet.trouble(f"The mail {message_id} was skipped. {error.message}")
            return None
        try:
            return await asyncio.to_thread(lambda: self._hear(answer.read(Message), mailbox, not_before))
        except Exception:  # the mail parser fails in many ways, and no mail may block those behind it
            await inlet.trouble(f"The mail {message_id} cannot be read, and was skipped.")
            return None

    def _hear(self, message: Message, mailbox: _Mailbox, not_before: float) -> Heard:
        labels = set(message.label_ids)
        if (
            not mailbox.required <= labels
            or labels & mailbox.excluded
            or int(message.internal_date) < not_before * 1000
        ):
            return None
        letter = mail.read_mail(base64.urlsafe_b64decode(message.raw + "=="))
        if letter.is_automatic or not letter.sender or letter.sender.lower() == mailbox.address.lower():
            return None
        if not allows(self.settings["allowed_users"], letter.sender, "@" + letter.sender.partition("@")[2]):
            return Stranger(letter.sender)
        if letter.is_forged:
            return Stranger(f"{letter.sender} (it failed Gmail's check of the sender)")
        return Event(
            key=f"{mailbox.address}:{message.id}",
            conversation_id=message.thread_id,
            content=letter.content,
            user=letter.sender,
            trigger="email",
            meta={"subject": letter.subject, "reply_to": letter.reply_to},
            reply_target={"to": letter.reply_to, "subject": letter.subject, "references": letter.references},
        )

    async def _mailbox(self, profile: Profile) -> _Mailbox:
        required, excluded = items(self.settings["labels_require"]), items(self.settings["labels_exclude"])
        ids = await self._label_ids([*required, *excluded])
        return _Mailbox(
            profile.email_address,
            {"INBOX", *(ids[label] for label in required)},
            {*_NEVER_HEARD, *(ids[label] for label in excluded)},
        )

    async def _label_ids(self, typed: list[str]) -> dict[str, str]:
        """People know their labels by name, and a mail carries only ids."""
        known = {label.lower(): label for label in typed if _LABEL_ID.fullmatch(label)}
        if any(label.lower() not in known for label in typed):
            labels = (await self._api.call("GET", "labels")).read(Labels).labels
            known |= {label.name.lower(): label.id for label in labels}
        if missing := [label for label in typed if label.lower() not in known]:
            raise ServiceError(
                Outcome.REFUSED, f"The mailbox has no label {missing[0]}; create it, or correct it here."
            )
        return {label: known[label.lower()] for label in typed}

    async def post(self, reply: Reply) -> None:
        raw = base64.urlsafe_b64encode(mail.write_reply(reply.target, reply.text, reply.delivery_id)).decode()
        await self._api.call("POST", "messages/send", writes=True, json={"raw": raw, "threadId": reply.conversation_id})

    async def find_post(self, reply: Reply) -> bool:
        query = {"format": "metadata", "metadataHeaders": mail.MARKER}
        thread = (await self._api.call("GET", f"threads/{quote(reply.conversation_id, '')}", params=query)).read(Page)
        headers = [header for sent in thread.messages if "SENT" in sent.label_ids for header in sent.payload.headers]
        if any((header.name.lower(), header.value) == (mail.MARKER.lower(), reply.delivery_id) for header in headers):
            return True
        # Google promises neither to keep the header nor to list a sent mail at once.
        raise ServiceError(Outcome.UNKNOWN, "The reply does not show in the Gmail thread.")

    async def test(self) -> list[str]:
        mailbox = await self._mailbox(await self._profile())
        if (scopes := self._api.scopes) and not any(scope.endswith(_SENDING_SCOPES) for scope in scopes):
            raise ServiceError(Outcome.REFUSED, "refresh_token lacks the scope gmail.send; get one that has it.")
        return [f"The credentials open the mailbox {mailbox.address}."]

    async def _profile(self) -> Profile:
        return (await self._api.call("GET", "profile")).read(Profile)
