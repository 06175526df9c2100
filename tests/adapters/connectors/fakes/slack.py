import time

from tests.adapters.connectors.fakes.service import TIMEOUT, Post, Service, fixture, hmac_hex

BOT, PERSON, CHANNEL = "U0BOT", "U0RAE", "C0OPS"


class FakeSlack(Service):
    kind, secret, app_token, signing_secret = (
        "slack",
        "xoxb-fake-bot-token",
        "xapp-fake-app-token",
        "fake-signing-secret",
    )
    PAGE = 15

    def __init__(self, webhook=False):
        super().__init__(webhook)
        self.messages, self.scopes, self.may_read_threads = [], "chat:write,channels:history,files:read", True

    @property
    def settings(self):
        mode = {"signing_secret": self.signing_secret} if self.uses_webhook else {"app_token": self.app_token}
        return {"bot_token": self.secret, "allowed_users": PERSON, "api_url": f"{self.url}/api/"} | mode

    def signed(self, body, age=0):
        timestamp = str(int(time.time()) - age)
        signature = hmac_hex(self.signing_secret, f"v0:{timestamp}:".encode() + body)
        return {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": f"v0={signature}"}

    def payload(self, text=f"<@{BOT}> hello", **fields):
        callback, number = fixture("slack_message"), next(self.numbers)
        callback["event"] |= {"text": text, "ts": f"{int(time.time())}.{number:06}"} | fields
        self.messages.append(callback["event"])
        return callback | {"event_id": f"Ev{number}"}

    def say(self, text, **fields):
        """A mention, which Slack sends as two events."""
        self.last = self.payload(f"<@{BOT}> {text}", **fields)
        self.push(self.last)
        self.push(self.last | {"event_id": "EvTwin", "event": self.last["event"] | {"type": "app_mention"}})
        return self.last["event"]["ts"]

    @property
    def operator_settings(self):
        return {"operator_chat": CHANNEL, "operator_users": PERSON}

    def command(self, text, answering=None, **fields):
        """Writes in the operator's chat, with no mention."""
        self.last = self.payload(text, **({"thread_ts": answering.id} if answering else {}) | fields)
        self.push(self.last)

    def say_as_stranger(self, text):
        self.say(text, user="U0EVE")
        return "U0EVE"

    def send_file(self, name, data=b"ok", **fields):
        return self.say("look", subtype="file_share", files=[self.describe(self.add_file(data), name)], **fields)

    def describe(self, id, name=""):
        return {"id": id, "name": name, "size": len(self.files[id]), "url_private_download": f"{self.url}/files/{id}"}

    def repeat(self):
        self.push(self.last, retry=1)

    def push(self, callback, retry=0):
        """Returns once Transit has acknowledged the event."""
        if self.uses_webhook:
            retried = {"X-Slack-Retry-Num": str(retry), "X-Slack-Retry-Reason": "http_timeout"} if retry else {}
            assert self.send_webhook(callback, retried)[0] == 200
            return
        socket, envelope = self.open_socket(), f"envelope-{next(self.numbers)}"
        socket.send({"type": "events_api", "envelope_id": envelope, "payload": callback, "retry_attempt": retry})
        assert socket.received.get(timeout=TIMEOUT) == {"envelope_id": envelope}

    def greet(self, socket):
        socket.send({"type": "hello", "num_connections": 1})
        self.sockets.append(socket)

    def answer(self, request):
        if request.path == "/link":
            return "upgrade"
        method = request.path.removeprefix("/api/")
        token = self.app_token if method == "apps.connections.open" else self.secret
        if request.headers["Authorization"] != f"Bearer {token}" or self.revoked:
            return _error("token_revoked" if self.revoked else "invalid_auth")
        if request.path.startswith("/files/"):
            return self.give_file(request.path.removeprefix("/files/"))
        if method == "files.info":
            return 200, {"ok": True, "file": self.describe(request.arguments["file"])}
        if method == "users.info":
            is_bot = request.arguments["user"] != PERSON
            return (
                (200, {"ok": True, "user": {"is_bot": is_bot}})
                if "users:read" in self.scopes
                else _error("missing_scope")
            )
        if method == "auth.test":
            identity = {"user_id": BOT, "bot_id": "B0BOT", "user": "transit", "team": "Example"}
            return 200, {"ok": True} | identity, {"X-OAuth-Scopes": self.scopes}
        if method == "apps.connections.open":
            return 200, {"ok": True, "url": f"ws://127.0.0.1:{self.server_port}/link?ticket=one-time"}
        if method == "chat.postMessage":
            return self.take_post(lambda: self._store(request.arguments))
        return self._read(method, request)

    def _store(self, sent):
        thread = {"thread_ts": sent["thread_ts"]} if "thread_ts" in sent else {}
        echo = self.payload(sent["text"], user=BOT, bot_id="B0BOT", metadata=sent.get("metadata"), **thread)
        self.push(echo)
        self.posts.append(Post(sent["text"], sent.get("thread_ts"), sent, echo["event"]["ts"]))
        return 200, {"ok": True, "channel": sent["channel"], "ts": echo["event"]["ts"]}

    def _read(self, method, request):
        asked = request.arguments
        if "json" in request.headers.get("Content-Type", ""):
            return _error("invalid_arguments")  # the reading methods take only forms
        if not self.may_read_threads:
            return _error("missing_scope")
        if asked["channel"] == "C0ELSEWHERE":
            return _error("not_in_channel")
        if method == "conversations.replies":
            found = [each for each in self.messages if asked["ts"] in (each["ts"], each.get("thread_ts"))]
        else:
            found = [each for each in self.messages[::-1] if "thread_ts" not in each and each["ts"] > asked["oldest"]]
        if asked.get("include_all_metadata") not in ("true", "1"):
            found = [each | {"metadata": None} for each in found]
        start = int(asked.get("cursor") or 0)
        more = start + self.PAGE < len(found)
        paging = {"has_more": more, "response_metadata": {"next_cursor": str(start + self.PAGE) if more else ""}}
        return 200, {"ok": True, "messages": found[start : start + self.PAGE]} | paging

    def throttled(self):
        return 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": str(self.THROTTLE_SECONDS)}


def _error(code):
    return 200, {"ok": False, "error": code}
