import time

from tests.adapters.connectors.fakes.service import Post, Service, fixture, hmac_hex


class FakeSite(Service):
    """A program that sends signed events and takes the replies."""

    kind, secret = "ingest", "site-shared-secret"

    def __init__(self, webhook=True):
        super().__init__(webhook)

    @property
    def settings(self):
        return {"secret": self.secret, "reply_url": f"{self.url}/reply", "progress": "true"}

    def signed(self, body, age=0):
        timestamp = str(int(time.time()) - age)
        signature = hmac_hex(self.secret, f"{timestamp}.".encode() + body)
        return {"Transit-Timestamp": timestamp, "Transit-Signature": f"v1={signature}"}

    def payload(self, text="hello", **fields):
        number = next(self.numbers)
        return (
            fixture("ingest_event")
            | {"event_key": f"e{number}", "conversation_id": f"c{number}", "content": text}
            | fields
        )

    def say(self, text):
        self.last = self.payload(text)
        assert self.send_webhook(self.last)[0] == 202
        return self.last["conversation_id"]

    def repeat(self):
        assert self.send_webhook(self.last)[0] == 200

    def answer(self, request):
        signed = f"{request.headers['Transit-Timestamp']}.".encode() + request.body
        if self.revoked or request.headers["Transit-Signature"] != f"v1={hmac_hex(self.secret, signed)}":
            return 401, {}
        if request.path == "/moved":
            return 307, {}, {"Location": f"{self.url}/reply"}
        return self.take_post(lambda: self._store(request))

    def _store(self, request):
        self.posts.append(Post(request.arguments["message"], request.arguments["conversation_id"], request))
        return 200, {}
