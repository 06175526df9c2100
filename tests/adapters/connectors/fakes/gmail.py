import base64
import email
import email.policy
import time
from email.message import EmailMessage

from tests.adapters.connectors.fakes.service import Post, Service, until

MAILBOX, PERSON = "agent@example.org", "rae@example.com"
SCOPES = "https://www.googleapis.com/auth/gmail.readonly https://www.googleapis.com/auth/gmail.send"


class FakeGmail(Service):
    kind, secret = "gmail", "1//fake-refresh-token"
    PAGE = 3

    def __init__(self, webhook=False):
        super().__init__(webhook)
        self.mails, self.history, self.forgotten = {}, [], 0
        self.access_token, self.scopes, self.is_down = None, SCOPES, False
        self.history_has_labels, self.failed_preconditions = True, 0

    @property
    def settings(self):
        client = {"client_id": "client.apps.example", "client_secret": "fake-client-secret"}
        urls = {"api_url": self.url, "token_url": f"{self.url}/token"}
        return client | urls | {"refresh_token": self.secret, "allowed_users": PERSON, "poll_seconds": "0.3"}

    def wait_until_heard(self):
        until(lambda: self.calls("/history"), "the first poll")

    def payload(self, text="hello", **headers):
        mail = EmailMessage()
        headers = {
            "From": f"Rae <{PERSON}>",
            "Subject": "Build",
            "Message-ID": f"<{next(self.numbers)}@example.com>",
        } | headers
        for name, value in headers.items():
            mail[name] = value
        mail.set_content(text)
        return mail

    def say(self, text, **headers):
        return self.push(self.payload(text, **headers).as_bytes())["threadId"]

    def say_as_stranger(self, text):
        self.say(text, From="eve@example.net")
        return "eve@example.net"

    def send_file(self, name, data=b"ok"):
        mail = self.payload("look")
        mail.add_attachment(data, "application", "octet-stream", filename=name)
        return self.push(mail.as_bytes())["threadId"]

    def relabel(self, mail, add=(), remove=()):
        mail["labelIds"] = [label for label in [*mail["labelIds"], *add] if label not in remove]
        changes = {"labelsAdded": add, "labelsRemoved": remove}.items()
        self.history.append({kind: [{"message": self._listed(mail), "labelIds": ids}] for kind, ids in changes if ids})

    def _listed(self, mail):
        return {key: mail[key] for key in ("id", "threadId", *["labelIds"] * self.history_has_labels)}

    def repeat(self):
        self.history.append(self.history[-1])

    def push(self, raw, labels=("INBOX", "UNREAD"), thread=None):
        id = f"{next(self.numbers):016x}"
        encoded = base64.urlsafe_b64encode(raw).decode()
        self.mails[id] = {
            "id": id,
            "threadId": thread or id,
            "labelIds": list(labels),
            "raw": encoded,
            "internalDate": str(int(time.time() * 1000)),
        }
        self.history.append({"messagesAdded": [{"message": self._listed(self.mails[id])}]})
        return self.mails[id]

    def answer(self, request):
        asked = request.arguments
        if request.path == "/token":
            return self._grant(asked)
        if request.headers["Authorization"] != f"Bearer {self.access_token}" or self.revoked:
            return _error(401, "authError")
        if self.is_down:
            return _error(503, "backendError")
        if self.failed_preconditions and "/messages/" in request.path:
            self.failed_preconditions -= 1
            return _error(400, "failedPrecondition")
        match request.path.removeprefix("/gmail/v1/users/me/").split("/"):
            case ["profile"]:
                return 200, {"emailAddress": MAILBOX, "historyId": str(len(self.history))}
            case ["labels"]:
                return 200, {"labels": [{"id": "INBOX", "name": "INBOX"}, {"id": "Label_7", "name": "For agents"}]}
            case ["history"]:
                return self._history(asked)
            case ["messages"]:
                after = int(asked["q"].removeprefix("after:")) * 1000
                found = [
                    mail
                    for mail in self.mails.values()
                    if int(mail["internalDate"]) >= after and "INBOX" in mail["labelIds"]
                ]
                return 200, self._page("messages", [{"id": mail["id"]} for mail in found[::-1]], asked)
            case ["messages", "send"]:
                return self.take_post(lambda: self._store(asked))
            case ["messages", id] if id in self.mails:
                return 200, self.mails[id]
            case ["threads", id]:
                return 200, {"messages": [_metadata(mail) for mail in self.mails.values() if mail["threadId"] == id]}
        return _error(404, "notFound")

    def _grant(self, asked):
        if asked["refresh_token"] != self.secret or self.revoked:
            return 400, {"error": "invalid_grant", "error_description": "Token has been expired or revoked."}
        self.access_token = self.access_token or f"ya29.fake-{next(self.numbers)}"
        return 200, {
            "access_token": self.access_token,
            "expires_in": 3599,
            "scope": self.scopes,
            "token_type": "Bearer",
        }

    def _history(self, asked):
        start, history = int(asked["startHistoryId"]), list(self.history)
        if start < self.forgotten:
            return _error(404, "notFound")
        return 200, self._page("history", history[start:], asked) | {"historyId": str(len(history))}

    def _page(self, name, found, asked):
        start = int(asked.get("pageToken", 0))
        more = {"nextPageToken": str(start + self.PAGE)} if start + self.PAGE < len(found) else {}
        return {name: found[start : start + self.PAGE]} | more if found else {}

    def _store(self, sent):
        mail = _parse(sent)
        asked = _parse(self.mails[sent["threadId"]])
        is_threaded = mail["Subject"] == f"Re: {asked['Subject']}" and mail["In-Reply-To"] == asked["Message-ID"]
        thread = sent["threadId"] if is_threaded else None
        # A reply to a list that the mailbox is on comes back to its inbox.
        stored = self.push(f"From: {MAILBOX}\r\n".encode() + mail.as_bytes(), ["SENT", "INBOX"], thread)
        self.posts.append(Post(mail.get_content().replace("\r\n", "\n").removesuffix("\n"), thread, mail))
        return 200, {"id": stored["id"], "threadId": stored["threadId"], "labelIds": ["SENT"]}

    def throttled(self):
        return *_error(403, "userRateLimitExceeded"), {"Retry-After": str(self.THROTTLE_SECONDS)}


def _parse(mail):
    return email.message_from_bytes(base64.urlsafe_b64decode(mail["raw"]), policy=email.policy.default)


def _metadata(mail):
    headers = [{"name": name, "value": str(value)} for name, value in _parse(mail).items()]
    return {"id": mail["id"], "labelIds": mail["labelIds"], "payload": {"headers": headers}}


def _error(code, reason):
    return code, {"error": {"code": code, "message": reason, "errors": [{"reason": reason}]}}
