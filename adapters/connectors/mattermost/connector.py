"""Mattermost, by its WebSocket. That forgets what it could not send, so every gap is filled from the REST API."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from adapters.connectors import network, payloads
from adapters.connectors.mattermost import posts
from adapters.connectors.mattermost.posts import Post, User
from mesh.protocol.adapters.connector_settings import (
    Setting,
    allows,
    base_url,
    list_of,
    matching,
    one_of,
    operator_chat_settings,
    token,
)
from mesh.protocol.adapters.connectors import (
    AGENTS_POSTS,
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

REPLY_CHARACTERS = 16_383
CATCH_UP_PAUSES = (1, 2, 4, 8, 15, 30)  # The last is repeated.
_NO_CHANNELS = "app.channel.get_channels.not_found.app_error"
_MARKER = "transit_delivery_id"
_NO_PREVIEWS = {"unsafe_links": "true"}  # The server then fetches nothing that a link in the post points to.
_PAGE = 200
_OVERLAP_MILLISECONDS = 10_000  # posts are not committed in the order of their times
_id = matching(r"[A-Za-z0-9_-]+", "an id (not a name)")
_user_id = matching(r"\*|[A-Za-z0-9_-]+", "a user id (not a name), or *")


class _Frame(Struct):
    event: str = ""
    seq: int | None = None
    data: dict[str, Any] = {}


class _Channel(Struct):
    id: str
    type: str = ""
    last_post_at: int | None = None


class _Posts(Struct):
    order: list[str]
    posts: dict[str, object]

    def listed(self) -> list[Post]:
        """Without the old roots that come along with their replies, and without what cannot be read."""
        return [post for key in self.order if (post := payloads.convert(self.posts.get(key), Post))]

    def unreadable(self) -> list[str]:
        return [key for key in self.order if not payloads.convert(self.posts.get(key), Post)]


class _Problem(Struct):
    id: str = ""
    message: str = ""


class Mattermost(Connector):
    title = "Mattermost"
    SETTINGS = (
        Setting("server_url", "Such as https://chat.example.com.", base_url, required=True),
        Setting("bot_token", "The bot account's access token.", token, required=True, secret=True),
        Setting("allowed_users", "Who is heard: user ids, or * for everybody.", list_of(_user_id), required=True),
        Setting(
            "reply_mode",
            "In direct messages: thread or root. Left out, a reply goes where the message was.",
            one_of("thread", "root"),
        ),
        *operator_chat_settings(_id, _id),
    )

    has_files = True

    def __init__(self, name: str, settings: Mapping[str, str], url: str) -> None:
        super().__init__(name, settings, url)
        # Each channel's last post at its last catch-up, so that one cut short by throttling goes on from there.
        self._caught_up: dict[str, int | None] = {}

    @property
    def listens(self) -> bool:
        return True

    async def listen(self, inlet: Inlet) -> None:
        bot = await self._identity()
        expected = None
        retry_at = None  # This is set while a gap has yet to be filled.
        failures = 0
        clock = asyncio.get_running_loop().time
        async with network.websocket(self.title, self._socket_url, self._authorization) as socket:
            while True:
                frame = _Frame()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(retry_at):
                        frame = payloads.read(await socket.recv(), _Frame) or frame
                has_gap = frame.event and (frame.event == "hello" or frame.seq != expected)
                if has_gap or (retry_at and clock() >= retry_at):
                    failures = 0 if await self._fill_gap(inlet, bot) else failures + 1
                    retry_at = clock() + CATCH_UP_PAUSES[:failures][-1] if failures else None
                if frame.event:
                    expected = None if frame.seq is None else frame.seq + 1
                if frame.event == "posted":
                    await self._take(inlet, bot, frame.data, moves_cursor=not retry_at)

    async def _take(self, inlet: Inlet, bot: User, data: dict[str, Any], moves_cursor: bool) -> None:
        if not (post := payloads.read(str(data.get("post")), Post)):
            await inlet.store([Skipped("Mattermost sent a post that is not shaped like one; it was skipped.")])
            return
        name = str(data.get("sender_name", "")).removeprefix("@")
        if heard := await self._hear(post, bot, data.get("channel_type") == "D", name):
            await inlet.store([heard], {"at": post.create_at} if post.create_at and moves_cursor else None)

    async def _hear(self, post: Post, bot: User, is_direct: bool, name: str = "") -> Heard:
        trigger = posts.trigger_of(post, bot, is_direct)
        is_heard = bool(trigger) and allows(self.settings["allowed_users"], post.user_id)
        is_operator = self._is_from_operator(post, bot)
        if not is_heard and not is_operator:
            who = f"{post.user_id} ({name})" if name else post.user_id
            return None if trigger in ("", "thread") else Stranger(who)
        names = {post.user_id: name}
        for shared in post.forwarded:
            with contextlib.suppress(ServiceError):  # Its author is then given by id.
                author = await self._call("GET", f"users/{quote(shared.user_id, '')}")
                names[shared.user_id] = author.read(User).username
        event = posts.event_of(post, trigger, bot, names)
        return dataclasses.replace(event, from_operator=is_operator, only_if_command=not is_heard)

    def _is_from_operator(self, post: Post, bot: User) -> bool:
        is_in_person = post.user_id != bot.id and post.is_from_a_person and not post.is_through_an_app
        return is_in_person and self.is_operator(post.channel_id, post.user_id)

    async def _hear_missed(self, post: Post, bot: User, is_direct: bool) -> Heard:
        heard = await self._hear(post, bot, is_direct)
        return dataclasses.replace(heard, missed_at=post.create_at / 1000) if isinstance(heard, Event) else heard

    async def _fill_gap(self, inlet: Inlet, bot: User) -> bool:
        """Catches up, and says whether it could. New posts are heard either way."""
        try:
            channels = await self._channels()
        except ServiceError as error:
            if error.status not in (200, 403, 404):
                raise
            await inlet.trouble(f"Posts made while the hub was away cannot be fetched yet. {error.message}")
            return False
        await self._catch_up(channels, inlet, bot)
        await inlet.working()
        return True

    async def _channels(self) -> list[_Channel]:
        answer = await self._call("GET", "users/me/channels")
        # The server streams this list, so an error comes after a 200 and an opening bracket. Having no channel is one.
        if (channels := payloads.read(answer.body, list[_Channel])) is not None:
            return channels
        problem = payloads.read(answer.body.lstrip().removeprefix(b"["), _Problem)
        if problem and problem.id == _NO_CHANNELS:
            return []
        raise answer.error(problem.message if problem else "the list of channels breaks off")

    async def _catch_up(self, channels: list[_Channel], inlet: Inlet, bot: User) -> None:
        added = int(inlet.since * 1000)
        newest = inlet.cursor.get("at", added)
        since = max(newest - _OVERLAP_MILLISECONDS, min(added, newest))
        for channel in channels:
            if channel.last_post_at is None or channel.last_post_at > max(since, self._caught_up.get(channel.id) or 0):
                await self._catch_up_on(channel, since, newest, inlet, bot)
                self._caught_up[channel.id] = channel.last_post_at
        # The list was read first, so nothing newer than its times has been passed over.
        if (latest := max((channel.last_post_at or 0 for channel in channels), default=0)) > newest:
            await inlet.store([], {"at": latest})

    async def _catch_up_on(self, channel: _Channel, since: int, newest: int, inlet: Inlet, bot: User) -> None:
        try:
            pages = [page async for page in self._pages(channel.id, since)]
        except ServiceError as error:
            if error.status not in (403, 404):  # the bot has just left it
                raise
            await inlet.store([Skipped(f"Posts in the channel {channel.id} were skipped. {error.message}")])
            return
        found = [post for page in pages for post in page.listed() if post.create_at > since]
        skipped = [
            Skipped(f"The post {id} cannot be read, and was skipped.") for page in pages for id in page.unreadable()
        ]
        is_direct = channel.type == "D"
        # A reply in the overlap was passed over before, and its thread may have come to be followed since.
        missed = [
            post for post in found if post.create_at > newest or posts.trigger_of(post, bot, is_direct) != "thread"
        ]
        await inlet.store([*skipped, *[await self._hear_missed(post, bot, is_direct) for post in reversed(missed)]])

    async def _posts(self, channel_id: str, since: int) -> AsyncIterator[Post]:
        async for page in self._pages(channel_id, since):
            for post in page.listed():
                if post.create_at > since:
                    yield post

    async def _pages(self, channel_id: str, since: int) -> AsyncIterator[_Posts]:
        """Newest first. The API's own `since` stops at 1,000 posts and may leave holes."""
        query: dict[str, object] = {"per_page": _PAGE}
        while True:
            page = (await self._call("GET", f"channels/{quote(channel_id, '')}/posts", params=query)).read(_Posts)
            yield page
            listed = page.listed()
            if not page.order or page.order[-1] == query.get("before") or (listed and listed[-1].create_at <= since):
                return
            query["before"] = page.order[-1]

    async def download(self, file: File, sink: Sink) -> None:
        url = f"{self._api}/files/{quote(file.source, '')}"
        is_own = functools.partial(network.same_server, self._api)
        _checked(await network.download(self.title, url, sink, is_own, self._authorization))

    @classmethod
    def news_target(cls, chat: str, since: float) -> Mapping[str, Any]:
        return {"channel_id": chat, "at": int(since * 1000), "direct": False}

    def check_reply(self, reply: Reply) -> None:
        self.check_length(len(_text_of(reply)), REPLY_CHARACTERS)

    def _root_of(self, reply: Reply) -> str:
        target, mode = reply.target, reply.mode
        if target["direct"] and not mode:
            mode = self.settings["reply_mode"] or ("thread" if target["threaded"] else "root")
        return "" if mode == "root" else target["root_id"]

    async def post(self, reply: Reply) -> Posted:
        post = {
            "channel_id": reply.target["channel_id"],
            "root_id": self._root_of(reply),
            "message": _text_of(reply),
            "pending_post_id": reply.marker,  # an idempotency key, but only for 30 s
            "props": {_MARKER: reply.marker} | ({} if reply.kind in AGENTS_POSTS else _NO_PREVIEWS),
        }
        made = payloads.read((await self._call("POST", "posts", writes=True, json=post)).body, Post)
        return Posted(reply.target["channel_id"], made.id if made else "")

    async def find_post(self, reply: Reply) -> Posted | None:
        if root := self._root_of(reply):
            found = (await self._call("GET", f"posts/{quote(root, '')}/thread")).read(_Posts).listed()
        else:
            found = [post async for post in self._posts(reply.target["channel_id"], reply.target["at"])]
        marked = (post for post in found if post.props.get(_MARKER) == reply.marker)
        return next((Posted(reply.target["channel_id"], post.id) for post in marked), None)

    async def test(self) -> list[str]:
        bot = await self._identity()
        async with network.websocket(self.title, self._socket_url, self._authorization):
            found = [f"bot_token is that of @{bot.username}.", "The WebSocket opens."]
        if chat := self.settings["operator_chat"]:
            if chat not in [channel.id for channel in await self._channels()]:
                raise ServiceError(Outcome.REFUSED, f"The bot is not in operator_chat {chat}; add it, or check the id.")
            found.append(f"The bot is in operator_chat {chat}.")
        return found

    async def _identity(self) -> User:
        return (await self._call("GET", "users/me")).read(User)

    @property
    def _api(self) -> str:
        return self.settings["server_url"].removesuffix("/api/v4") + "/api/v4"

    @property
    def _socket_url(self) -> str:
        return f"ws{self._api.removeprefix('http')}/websocket"

    @property
    def _authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.settings['bot_token']}"}

    async def _call(self, method: str, path: str, **request: Any) -> network.Answer:
        url = f"{self._api}/{path}"
        return _checked(await network.call(self.title, method, url, headers=self._authorization, **request))


def _text_of(reply: Reply) -> str:
    return posts.disarm(reply.text) if reply.kind in AGENTS_POSTS else posts.disarm_all(reply.text)


def _checked(answer: network.Answer) -> network.Answer:
    if not answer.ok:
        problem = payloads.read(answer.body, _Problem) or _Problem()
        raise answer.error("bot_token is wrong or revoked; set a new one" if answer.status == 401 else problem.message)
    return answer
