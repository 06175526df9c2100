from datetime import UTC, datetime, timedelta

from tests.adapters.connectors.fakes.service import Post, Service, fixture, hmac_hex

BOT, PERSON = {"id": "bot1", "name": "Transit"}, {"id": "rae1", "name": "Rae"}


class FakeKaneo(Service):
    kind, secret, webhook_secret = "kaneo", "fake-kaneo-key", "fake-webhook-secret"

    def __init__(self, webhook=True):
        super().__init__(webhook)
        self.comments, self.has_sessions, self.creators = [], True, {}

    @property
    def settings(self):
        keys = {"bot_key": self.secret, "webhook_secret": self.webhook_secret}
        return {"api_base": f"{self.url}/api", "allowed_users": PERSON["id"]} | keys

    def signed(self, body):
        return {"X-Kaneo-Signature": hmac_hex(self.webhook_secret, body)}

    def payload(self, text="hello", actor=PERSON, task_id=None, age=0, **fields):
        notice = fixture("kaneo_comment")
        notice["task"]["id"] = task_id or f"task{next(self.numbers)}"
        data = {"comment": f"**{actor['name']}** commented:\n> {text}"}
        return notice | {"timestamp": _now(age), "actor": actor, "data": data} | fields

    def say(self, text, **fields):
        self.last = self.payload(text, **fields)
        self.repeat()
        return self.last["task"]["id"]

    def say_as_stranger(self, text):
        self.say(text, actor={"id": "eve1", "name": "Rae"})
        return "eve1"

    def repeat(self):
        assert self.send_webhook(self.last)[0] == 200

    def answer(self, request):
        if request.path == "/api/auth/get-session":
            is_known = request.headers["x-api-key"] == self.secret and self.has_sessions and not self.revoked
            return 200, {"session": {}, "user": BOT} if is_known else None
        if request.headers["Authorization"] != f"Bearer {self.secret}" or self.revoked:
            return 401, b"Unauthorized"
        if request.path.startswith("/api/activity/"):
            creator = self.creators.get(request.path.removeprefix("/api/activity/"))
            return 200, [{"type": "created", "userId": creator}] if creator else []
        task = request.path.removeprefix("/api/comment/")
        if request.method == "GET":
            return 200, [comment for comment in self.comments if comment["taskId"] == task]
        return self.take_post(lambda: self._store(task, request.arguments))

    def _store(self, task, sent):
        comment = {"id": f"c{next(self.numbers)}", "taskId": task, "userId": BOT["id"], "createdAt": _now()} | sent
        self.comments.append(comment)
        assert self.send_webhook(self.payload(sent["content"], BOT, task))[0] == 200
        self.posts.append(Post(sent["content"], task, sent))
        return 200, comment


def _now(age=0):
    return (datetime.now(UTC) - timedelta(seconds=age)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
