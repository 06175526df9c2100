import itertools
import json
import threading
import time

from tests.adapters.connectors.fakes.service import Post, Service, fixture

BOT, PERSON = "bot00000000000000000000000", "rae00000000000000000000000"
CHANNEL, DIRECT = "ops00000000000000000000000", "direct00000000000000000000"


class FakeMattermost(Service):
    kind, secret = "mattermost", "fakeaccesstoken00000000000"

    def __init__(self, webhook=False):
        super().__init__(webhook)
        self.stored, self._clock, self._lock = [], 0, threading.RLock()
        self.channels_error = None

    @property
    def settings(self):
        return {"server_url": self.url, "bot_token": self.secret, "allowed_users": PERSON}

    def payload(self, text="@transit hello", **fields):
        """Stores a post, and tells nobody."""
        with self._lock:
            self._clock = max(self._clock + 1, int(time.time() * 1000))
            post = fixture("mattermost_post") | {"id": f"p{next(self.numbers):025}", "create_at": self._clock}
            self.stored.append(post | {"message": text} | fields)
            return self.stored[-1]

    def say(self, text, **fields):
        self.last = self.payload(f"@transit {text}", **fields)
        self.push(self.last)
        return self.last["id"]

    @property
    def operator_settings(self):
        return {"operator_chat": CHANNEL, "operator_users": PERSON}

    def command(self, text, answering=None, **fields):
        """Writes in the operator's chat, with no mention."""
        self.last = self.payload(text, **({"root_id": answering.id} if answering else {}) | fields)
        self.push(self.last)

    def say_as_stranger(self, text):
        self.say(text, user_id="eve00000000000000000000000")
        return "eve00000000000000000000000"

    def send_file(self, name, data=b"ok"):
        id = self.add_file(data)
        return self.say("look", file_ids=[id], metadata={"files": [{"id": id, "name": name, "size": len(data)}]})

    def repeat(self):
        self.push(self.last)

    def push(self, post, event="posted"):
        kind = "D" if post["channel_id"] == DIRECT else "O"
        self.emit(self.open_socket(), event, {"post": json.dumps(post), "channel_type": kind, "sender_name": "@rae"})

    def emit(self, socket, event, data):
        with self._lock:
            socket.send({"event": event, "data": data, "broadcast": {}, "seq": next(socket.sequence)})

    def greet(self, socket):
        socket.sequence = itertools.count()
        self.emit(socket, "hello", {"connection_id": f"connection{next(self.numbers)}"})
        self.sockets.append(socket)

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {self.secret}" or self.revoked:
            return _error(401, "Invalid or expired session, please login again.")
        match request.path.removeprefix("/api/v4/").split("/"):
            case ["websocket"]:
                return "upgrade"
            case ["users", "me"]:
                return 200, {"id": BOT, "username": "transit", "is_bot": True}
            case ["users", id]:
                return 200, {"id": id, "username": id.rstrip("0")}
            case ["files", id]:
                return self.give_file(id)
            case ["users", "me", "channels"] if self.channels_error:
                return 200, b"[" + json.dumps({"id": self.channels_error, "message": "Unable to get them."}).encode()
            case ["users", "me", "channels"]:
                return 200, [self._channel(CHANNEL, "O"), self._channel(DIRECT, "D")]
            case ["channels", channel, "posts"]:
                return self._page(channel, request.arguments)
            case ["posts", root, "thread"]:
                return self._listing([post for post in self.stored if root in (post["id"], post["root_id"])])
            case ["posts"]:
                return self.take_post(lambda: self._store(request.arguments))
        return _error(404, "Sorry, we could not find the page.")

    def _channel(self, id, kind):
        times = [post["create_at"] for post in self.stored if post["channel_id"] == id]
        return {"id": id, "type": kind, "last_post_at": max(times, default=0)}

    def _page(self, channel, asked):
        older = [
            post for post in self.stored if post["channel_id"] == channel and post["id"] < asked.get("before", "q")
        ]
        return self._listing(older[::-1][: min(int(asked.get("per_page", 60)), 200)])

    def _listing(self, posts):
        roots = [post for post in self.stored if post["id"] in {each["root_id"] for each in posts}]
        return 200, {"order": [post["id"] for post in posts], "posts": {post["id"]: post for post in posts + roots}}

    def _store(self, sent):
        if any(post["id"] == sent["root_id"] and post["root_id"] for post in self.stored):
            return _error(400, "Invalid RootId parameter.")
        fields = {"channel_id": sent["channel_id"], "root_id": sent["root_id"], "props": sent["props"]}
        post = self.payload(sent["message"], user_id=BOT, **fields)
        self.push(post)
        self.posts.append(Post(sent["message"], sent["root_id"] or None, sent, post["id"]))
        return 201, post


def _error(status, message):
    return status, {"id": "api.error", "message": message, "request_id": "r1", "status_code": status}
