"""Gmail, by polling the mailbox's history."""

import asyncio
import base64
import re
import time
import weakref
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import quote

from adapters.connectors.gmail import content, history, mail, mime
from adapters.connectors.gmail.api import Api
from adapters.connectors.gmail.history import NewMail
from adapters.connectors.gmail.raw import RawMail
from adapters.connectors.gmail.resources import Labels, Message, Page, Profile
from mesh.protocol.adapters.connector_settings import (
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
from mesh.protocol.adapters.connectors import (
    Connector,
    Event,
    Heard,
    Inlet,
    Outcome,
    Posted,
    Reply,
    ServiceError,
    Sink,
    Skipped,
    Stranger,
)
from mesh.protocol.adapters.content import File

_FETCH_SECONDS = 120
_KEEP_SECONDS = 10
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

    def wants(self, labels: frozenset[str]) -> bool:
        return self.required <= labels and not labels & self.excluded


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

    has_files = True

    def __init__(self, name: str, settings: Mapping[str, str], url: str) -> None:
        super().__init__(name, settings, url)
        self._api = Api(settings)
        # The mails past the cursor that are done. Without it, a backlog larger than the quota would never end.
        self._taken: set[tuple[str, int]] = set()
        self._mails = weakref.WeakValueDictionary[str, RawMail]()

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
            early = await self._listed_since(inlet.since, not_before=inlet.since)
        except ServiceError as error:
            if error.outcome is not Outcome.REFUSED:
                raise
            await inlet.store([Skipped(f"Mail from before the first poll cannot be listed. {error.message}")])
        else:
            await self._take(early, inlet, mailbox)

    async def _poll(self, inlet: Inlet, mailbox: _Mailbox) -> None:
        started = time.time()
        try:
            new_mails, history_id = await self._new_mails(inlet)
        except ServiceError as error:
            if error.status != 404:
                raise
            # The history has expired. Its new start is taken first, so that no mail falls between the two.
            history_id = (await self._profile()).history_id
            new_mails = await self._listed_since(max(inlet.since, inlet.cursor["at"] - _RESYNC_OVERLAP_SECONDS))
            await inlet.store([Skipped("Gmail's history has expired, so mail that has left the inbox was skipped.")])
        await self._take(new_mails, inlet, mailbox)
        if history_id and str(history_id) != inlet.cursor["history_id"]:
            await self._advance(inlet, mailbox, history_id, started)
        await inlet.working()

    async def _take(self, new_mails: list[NewMail], inlet: Inlet, mailbox: _Mailbox) -> None:
        for new in new_mails:
            # A mail that was kept out is looked at again once its labels have changed.
            if (state := (new.id, len(new.changes))) not in self._taken:
                await inlet.store([await self._fetch(new, mailbox)])
                self._taken.add(state)

    async def _advance(self, inlet: Inlet, mailbox: _Mailbox, history_id: str | int, at: float) -> None:
        await inlet.store([], {"mailbox": mailbox.address, "history_id": str(history_id), "at": at})
        self._taken.clear()

    async def _new_mails(self, inlet: Inlet) -> tuple[list[NewMail], str | int]:
        # It asks for no label, since a mail may have lost its own by now.
        query = {"startHistoryId": inlet.cursor["history_id"], "historyTypes": history.KINDS}
        pages = [page async for page in self._pages("history", query)]
        return history.new_mails(pages, inlet.since), pages[-1].history_id

    async def _listed_since(self, since: float, not_before: float = 0) -> list[NewMail]:
        pages = self._pages("messages", {"q": f"after:{int(since)}", "labelIds": "INBOX"})
        return [NewMail(each.id, not_before) async for page in pages for each in page.messages if each.id][::-1]

    async def _pages(self, path: str, query: dict[str, object]) -> AsyncIterator[Page]:
        while True:
            page = (await self._api.call("GET", path, params=query)).read(Page)
            yield page
            if not page.next_page_token:
                return
            query = query | {"pageToken": page.next_page_token}

    async def _fetch(self, new: NewMail, mailbox: _Mailbox) -> Heard:
        try:
            raw, message = await self._raw_mail(new.id)
        except ServiceError as error:
            if error.outcome is not Outcome.REFUSED or error.status not in (400, 404, 413):
                raise
            is_deleted = error.status == 404
            if is_deleted and not mailbox.wants(new.stated):
                return None
            return Skipped(f"The mail {new.id} was skipped. {'It has been deleted.' if is_deleted else error.message}")
        try:
            heard = await asyncio.to_thread(self._hear, raw, message, new, mailbox)
        except Exception:  # Reading a mail can fail in many ways, and none may block those behind it.
            return Skipped(f"The mail {new.id} cannot be read, and was skipped.")
        if isinstance(heard, Event) and heard.parts:
            # This keeps the mail for a moment, so that its files need not be fetched a second time.
            asyncio.get_running_loop().call_later(_KEEP_SECONDS, lambda: raw)
        return heard

    async def _raw_mail(self, mail_id: str, may_be_kept: bool = False) -> tuple[RawMail, Message]:
        raw = (self._mails.get(mail_id) if may_be_kept else None) or RawMail()
        self._mails[mail_id] = raw
        async with raw.lock:
            if raw.message:
                return raw, raw.message
            raw.begin()
            async with asyncio.timeout(_FETCH_SECONDS):
                await self._api.download(f"messages/{quote(mail_id, '')}?format=raw", raw.add)
            return raw, raw.finish()

    def _hear(self, raw: RawMail, message: Message, new: NewMail, mailbox: _Mailbox) -> Heard:
        # What counts is whether it was wanted at any time, as it would have been had the hub looked just then.
        was_wanted = any(map(mailbox.wants, new.labels_so_far(message.label_ids)))
        if not was_wanted or "SPAM" in message.label_ids or int(message.internal_date) < new.not_before * 1000:
            return None
        whole = mime.parse(raw.file)
        letter = mail.read_mail(whole)
        if letter.sender.lower() == mailbox.address.lower():
            return None
        if not letter.sender:
            return Stranger(f"the mail {new.id} (it has no plain sender's address)")
        if not allows(self.settings["allowed_users"], letter.sender, "@" + letter.sender.partition("@")[2]):
            return Stranger(letter.sender)
        if letter.is_automatic:
            return Stranger(f"{letter.sender} (the mail is marked as automatic)")
        if letter.is_forged:
            return Stranger(f"{letter.sender} (it failed Gmail's check of the sender)")
        words, parts = content.read(raw.file, new.id, whole)
        return Event(
            key=f"{mailbox.address}:{message.id}",
            conversation_id=message.thread_id,
            content=words,
            parts=parts,
            user=letter.sender,
            trigger="email",
            meta={"subject": letter.subject, "reply_to": letter.reply_to},
            reply_target={"to": letter.reply_to, "subject": letter.subject, "references": letter.references},
        )

    async def download(self, file: File, sink: Sink) -> None:
        mail_id, start, end, encoding = content.place_of(file)
        raw, _ = await self._raw_mail(mail_id, may_be_kept=True)
        pieces = mime.body_of(raw.file, start, end, encoding)
        while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
            await sink(piece)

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

    async def post(self, reply: Reply) -> Posted:
        raw = base64.urlsafe_b64encode(mail.write_reply(reply.target, reply.text, reply.marker)).decode()
        await self._api.call("POST", "messages/send", writes=True, json={"raw": raw, "threadId": reply.conversation_id})
        return Posted()

    async def find_post(self, reply: Reply) -> Posted | None:
        query = {"format": "metadata", "metadataHeaders": mail.MARKER}
        thread = (await self._api.call("GET", f"threads/{quote(reply.conversation_id, '')}", params=query)).read(Page)
        headers = [header for sent in thread.messages if "SENT" in sent.label_ids for header in sent.payload.headers]
        if any((header.name.lower(), header.value) == (mail.MARKER.lower(), reply.marker) for header in headers):
            return Posted()
        # Google promises neither to keep the header nor to list a sent mail at once.
        raise ServiceError(Outcome.UNKNOWN, "The reply does not show in the Gmail thread.")

    async def test(self) -> list[str]:
        mailbox = await self._mailbox(await self._profile())
        if (scopes := self._api.scopes) and not any(scope.endswith(_SENDING_SCOPES) for scope in scopes):
            raise ServiceError(Outcome.REFUSED, "refresh_token lacks the scope gmail.send; get one that has it.")
        return [f"The credentials open the mailbox {mailbox.address}."]

    async def _profile(self) -> Profile:
        return (await self._api.call("GET", "profile")).read(Profile)
