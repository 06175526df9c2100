import threading

from tests.adapters.connectors.fakes.service import Post, Service, fixture

BOT = {"id": 4242, "is_bot": True, "first_name": "Transit", "username": "transit_bot"}
PERSON = 5001
GROUP = {"id": -1001234567890, "type": "supergroup", "title": "Ops"}


class FakeTelegram(Service):
    kind, secret, webhook_secret = "telegram", "4242:fake-bot-token", "fake_webhook-secret"
    PAGE = 100

    def __init__(self, webhook=False):
        super().__init__(webhook)
        self.updates, self.arrival = [], threading.Condition()
        self.registered_url, self.rival_polls, self.moved_chats = "", False, {}
        self.webhook_info = {}

    @property
    def settings(self):
        mode = {"webhook_secret": self.webhook_secret} if self.uses_webhook else {}
        return {"bot_token": self.secret, "allowed_user_ids": str(PERSON), "api_url": self.url} | mode

    def signed(self, body):
        return {"X-Telegram-Bot-Api-Secret-Token": self.webhook_secret}

    def payload(self, text="hello", **fields):
        update, number = fixture("telegram_update"), next(self.numbers)
        return {
            "update_id": 700_000_000 + number,
            "message": update["message"] | {"message_id": number, "text": text} | fields,
        }

    def say(self, text, **fields):
        self.last = self.payload(text, **fields)
        self.push(self.last)
        return self.last["message"]["message_id"]

    @property
    def operator_settings(self):
        return {"operator_chat": str(PERSON), "operator_users": str(PERSON)}

    def command(self, text, answering=None, **fields):
        answered = answering and {"message_id": answering.id, "from": BOT, "text": answering.text}
        self.say(text, **({"reply_to_message": answered} if answered else {}) | fields)

    def say_as_stranger(self, text):
        self.say(text, **{"from": {"id": 666, "is_bot": False}, "chat": {"id": 666, "type": "private"}})
        return "666"

    def send_file(self, name, data=b"ok"):
        return self.say(None, caption="look", document={"file_id": self.add_file(data), "file_name": name})

    def repeat(self):
        self.push(self.last)

    def push(self, *updates):
        if self.uses_webhook:
            assert [self.send_webhook(update)[0] for update in updates] == [200] * len(updates)
            return
        with self.arrival:
            self.updates += updates
            self.arrival.notify_all()

    def answer(self, request):
        token, _, method = request.path.removeprefix("/file").removeprefix("/bot").partition("/")
        if token != self.secret or self.revoked:
            return _error(401, "Unauthorized")
        if request.path.startswith("/file/"):
            return self.give_file(method.removeprefix("documents/"))
        if method == "getFile":
            id = request.arguments["file_id"]
            return _result({"file_path": f"documents/{id}"}) if id in self.files else _error(400, "file is too big")
        if method == "getChat" and request.arguments["chat_id"] not in (PERSON, GROUP["id"]):
            return _error(400, "Bad Request: chat not found")
        if method == "getUpdates":
            return self._poll(request.arguments)
        if method == "sendMessage":
            return self.take_post(lambda: self._store(request.arguments))
        if method in ("setWebhook", "deleteWebhook"):
            self.registered_url = request.arguments.get("url", "")
        webhook = {"url": self.registered_url} | self.webhook_info
        known = {"getMe": BOT | {"can_read_all_group_messages": False}, "getWebhookInfo": webhook}
        return _result(known.get(method, True))

    def _poll(self, asked):
        with self.arrival:
            self.updates = [update for update in self.updates if update["update_id"] >= asked.get("offset", 0)]
            self.arrival.wait_for(lambda: self.updates or self.rival_polls, asked["timeout"])
            if self.registered_url:
                return _error(409, "Conflict: can't use getUpdates method while webhook is active")
            if self.rival_polls:
                return _error(409, "Conflict: terminated by other getUpdates request")
            return _result(self.updates[: self.PAGE])

    def _store(self, sent):
        if moved := self.moved_chats.get(sent["chat_id"]):
            return _error(400, "Bad Request: group chat was upgraded to a supergroup chat", migrate_to_chat_id=moved)
        id = self.last_post_id = next(self.numbers)
        self.posts.append(Post(sent["text"], sent.get("reply_parameters", {}).get("message_id"), sent, id))
        # Telegram sends a bot nothing of its own, but in bot-to-bot mode another bot may answer.
        self.push(self.payload(sent["text"], **{"from": {"id": PERSON, "is_bot": True}}))
        return _result({"message_id": self.last_post_id})

    def throttled(self):
        return _error(429, "Too Many Requests", retry_after=self.THROTTLE_SECONDS)


def _result(result):
    return 200, {"ok": True, "result": result}


def _error(code, description, **parameters):
    return code, {"ok": False, "error_code": code, "description": description, "parameters": parameters or None}
