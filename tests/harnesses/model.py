"""A scriptable model that speaks the Anthropic messages, OpenAI chat, OpenAI responses and Gemini APIs."""

import contextlib
import http.server
import itertools
import json
import re
import threading
from dataclasses import dataclass, field

from adapters.harnesses.relaying.escaping import unescape
from tests.harnesses.model_apis import APIS

_numbers = itertools.count(1)
# Claude Code and Copilot CLI ask for a summary with their tools attached.
_SUMMARIES_WITH_TOOLS = ("Respond with TEXT ONLY", "The history is being compacted")
# Qwen Code and Gemini CLI escape what they put into these. A model reads through that, and so does `Request.text`.
_ESCAPING_FRAME = re.compile(r"<(cross_session_message|qwen:user-prompt-submit-context|hook_context)\b.*?</\1>", re.S)


@dataclass
class Say:
    text: str = "Noted."
    after: threading.Event | None = None  # the answer is held back until this is set


@dataclass
class Call:
    name: str
    arguments: dict  # A value may be a function of the request that this answers.
    namespace: str | None = None
    id: str = field(default_factory=lambda: f"call{next(_numbers):05}")


class Request:
    """One request to the model. `said` is the conversation as (role, text), tool results with the role `tool`."""

    def __init__(self, api, body, path):
        self.body = body
        self.model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        self.said, self.results = api.read(body)
        self.raw_text = "\n".join(text for role, text in self.said if role != "assistant")
        self.text = _ESCAPING_FRAME.sub(lambda frame: unescape(frame[0]), self.raw_text)
        # A title or a summary is no part of the conversation.
        self.is_aside = not body.get("tools") or any(words in self.text for words in _SUMMARIES_WITH_TOOLS)


@dataclass
class Script:
    trigger: str
    steps: list
    started: bool = False
    results: list = field(default_factory=list)  # what each call returned, as text

    def next_step(self, request):
        if not self.started:
            self.started = self.trigger in request.text
            return self.steps[0] if self.started else None
        pending = self.steps[len(self.results) :]
        if pending and isinstance(pending[0], Call) and pending[0].id in request.results:
            self.results.append(request.results[pending[0].id])
            return pending[1] if pending[1:] else None
        return None


class Model(http.server.ThreadingHTTPServer):
    """Says "Noted." to everything that no script covers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refusal = None  # While this is set, every request fails with it.
        self.requests, self._scripts, self._lock = [], [], threading.Lock()
        self._summary_asked, self._summary_gate = threading.Event(), None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def when(self, trigger, *steps):
        """The first request that holds `trigger` gets the first step, and each call's result the next."""
        self._scripts.append(script := Script(trigger, list(steps)))
        return script

    def latest(self, text):
        """The newest request that holds `text`, if any."""
        return next((request for request in reversed(self.requests) if text in request.text), None)

    @contextlib.contextmanager
    def slow_summary(self):
        """Holds back any summary until the block ends. Gives a function that tells whether one is awaited."""
        self._summary_gate = gate = threading.Event()
        try:
            yield self._summary_asked.is_set
        finally:
            gate.set()

    def answer(self, request):
        if request.is_aside:
            if self._summary_gate:
                self._summary_asked.set()
                self._summary_gate.wait()
            return Say("<summary>Untitled</summary>" if request.body.get("tools") else "Untitled")
        with self._lock:
            step = next(filter(None, (script.next_step(request) for script in self._scripts)), Say())
            self.requests.append(request)
        if isinstance(step, Call):
            step.arguments = {name: it(request) if callable(it) else it for name, it in step.arguments.items()}
        if isinstance(step, Say) and step.after:
            step.after.wait()
        return step

    def close(self):
        self.shutdown()
        self.socket.close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        if not (api := next((api for ending, api in APIS.items() if path.endswith(ending)), None)):
            return self.do_GET()
        step = self.server.answer(Request(api, json.loads(body), path))
        if self.server.refusal:
            error = {"type": "invalid_request_error", "message": self.server.refusal}
            return self._send(400, "application/json", json.dumps({"type": "error", "error": error}))
        events = api.call(step) if isinstance(step, Call) else api.say(step.text)
        if path.endswith(":generateContent"):
            return self._send(200, "application/json", json.dumps(events[0]))
        return self._send(200, "text/event-stream", "".join(map(_server_sent, events)))

    def do_GET(self):
        self._send(404, "application/json", "{}")

    def _send(self, status, content_type, text):
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *ignored):
        pass


def _server_sent(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
