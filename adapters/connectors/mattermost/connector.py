"""Mattermost, by its WebSocket. That forgets what it could not send, so every gap is filled from the REST API."""

from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from adapters.connectors import network, payloads
from adapters.connectors.mattermost import posts
from adapters.connectors.mattermost.posts import Post, User
from mesh.protocol.connector_settings import Setting, allows, base_url, list_of, matching, one_of, token
from mesh.protocol.connectors import Connector, Heard, Inlet, Reply, ServiceError, Stranger

REPLY_CHARACTERS = 16_383
_MARKER = "transit_delivery_id"
_PAGE = 200
_OVERLAP_MILLISECONDS = 10_000  # posts are not committed in the order of their times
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


class _Problem(Struct):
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
    )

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
        async with network.websocket(self.title, self._socket_url, self._authorization) as socket:
            async for data in socket:
                frame = payloads.read(data, _Frame) or _Frame()
                if not frame.event:
                    continue
                if frame.event == "hello" or frame.seq != expected:
                    await inlet.working()
                    await self._catch_up(inlet, bot)
                expected = None if frame.seq is None else frame.seq + 1
                if frame.event == "posted":
                    await self._take(inlet, bot, frame.data)

    async def _take(self, inlet: Inlet, bot: User, data: dict[str, Any]) -> None:
        if not (post := payloads.read(str(data.get("post")), Post)):
            return
        name = str(data.get("sender_name", "")).removeprefix("@")
        if heard := self._hear(post, bot, data.get("channel_type") == "D", name):
            await inlet.store([heard], {"at": post.create_at} if post.create_at else None)

    def _hear(self, post: Post, bot: User, is_direct: bool, name: str = "") -> Heard:
        if not (trigger := posts.trigger_of(post, bot, is_direct)):
            return None
        if not allows(self.settings["allowed_users"], post.user_id):
            return None if trigger == "thread" else Stranger(f"{post.user_id} ({name})" if name else post.user_id)
        return posts.event_of(post, trigger, name or post.user_id)

    async def _catch_up(self, inlet: Inlet, bot: User) -> None:
        try:
            channels = (await self._call("GET", "users/me/channels")).read(list[_Channel])
        except ServiceError as error:
            if error.status not in (200, 403, 404):
                raise
            await inlet.trouble(f"Posts made while the hub was away cannot be fetched. {error.message}")
            return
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
            found = [post async for post in self._posts(channel.id, since)]
        except ServiceError as error:
            if error.status not in (403, 404):  # the bot has just left it
                raise
            return
        is_direct = channel.type == "D"
        # A reply in the overlap was passed over before, and its thread may have come to be followed since.
        missed = [
            post for post in found if post.create_at > newest or posts.trigger_of(post, bot, is_direct) != "thread"
        ]
        await inlet.store([self._hear(post, bot, is_direct) for post in reversed(missed)])

    async def _posts(self, channel_id: str, since: int) -> AsyncIterator[Post]:
        """Newest first. The API's own `since` stops at 1,000 posts and may leave holes."""
        query: dict[str, object] = {"per_page": _PAGE}
        while True:
            page = (await self._call("GET", f"channels/{quote(channel_id, '')}/posts", params=query)).read(_Posts)
            listed = page.listed()
            for post in listed:
                if post.create_at > since:
                    yield post
            if not page.order or page.order[-1] == query.get("before") or (listed and listed[-1].create_at <= since):
                return
            query["before"] = page.order[-1]

    def check_reply(self, reply: Reply) -> None:
        self.check_length(len(posts.disarm(reply.text)), REPLY_CHARACTERS)

    def _root_of(self, reply: Reply) -> str:
        target, mode = reply.target, reply.mode
        if target["direct"] and not mode:
            mode = self.settings["reply_mode"] or ("thread" if target["threaded"] else "root")
        return "" if mode == "root" else target["root_id"]

    async def post(self, reply: Reply) -> None:
        post = {
            "channel_id": reply.target["channel_id"],
            "root_id": self._root_of(reply),
            "message": posts.disarm(reply.text),
            "pending_post_id": reply.delivery_id,  # an idempotency key, but only for 30 s
            "props": {_MARKER: reply.delivery_id},
        }
        await self._call("POST", "posts", writes=True, json=post)

    async def find_post(self, reply: Reply) -> bool:
        if root := self._root_of(reply):
            found = (await self._call("GET", f"posts/{quote(root, '')}/thread")).read(_Posts).listed()
        else:
            found = [post async for post in self._posts(reply.target["channel_id"], reply.target["at"])]
        return any(post.props.get(_MARKER) == reply.delivery_id for post in found)

    async def test(self) -> list[str]:
        bot = await self._identity()
        async with network.websocket(self.title, self._socket_url, self._authorization):
            return [f"bot_token is that of @{bot.username}.", "The WebSocket opens."]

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
        answer = await network.call(self.title, method, f"{self._api}/{path}", headers=self._authorization, **request)
        if not answer.ok:
            problem = payloads.read(answer.body, _Problem) or _Problem()
            raise answer.error(
                "bot_token is wrong or revoked; set a new one" if answer.status == 401 else problem.message
            )
        return answer
