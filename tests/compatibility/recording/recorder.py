"""Talks to a mesh and writes down both sides, with all that passes between the host's daemon and the hub."""

import contextlib
import itertools
import json
import threading

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.compatibility.lines import Lines, unbatched


class Recorder:
    def __init__(self, stage):
        self.stage, self.steps, self._lines = stage, [], Lines(stage)
        self._rids, self._capabilities = itertools.count(1), {}
        self._tap = serve(self._pass_on, "127.0.0.1", 0)
        threading.Thread(target=self._tap.serve_forever, daemon=True).start()
        stage.send_beta_to(f"http://127.0.0.1:{self._tap.socket.getsockname()[1]}")

    def close(self):
        self._lines.close()
        self.stage.beta.kill()
        self._tap.shutdown()

    def say(self, on, value):
        self._note(on, "sent", value)
        self._lines[on].send(self.stage.local(value))

    def hear(self, on):
        self._note(on, "got", value := self._lines[on].receive())
        return value

    def ask(self, on, value):
        self.say(on, value)
        return self.hear(on)

    def command(self, line, exit=0, **env):
        answer = self.ask("command", {"run": line} | ({"env": env} if env else {}))
        assert answer["exit"] == exit, (line, answer)
        return answer["json"]

    def http(self, path, status=200, token=None, **request):
        headers = {"headers": {"Authorization": f"Bearer {token}"}} if token else {}
        answer = self.ask("http", {"url": self.stage.url + path.removeprefix(self.stage.url), **headers, **request})
        assert answer["status"] == status, (path, answer)
        return answer.get("json")

    def as_guest(self, token, tool, refused=None, **arguments):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        return _outcome(self.http("/mcp", token=token, json=call)["result"]["structuredContent"], refused)

    def as_session(self, session, tool, refused=None, **arguments):
        call = {"t": "call", "proto": 1, "rid": next(self._rids), "method": tool, "params": arguments}
        answer = self.ask("transit.sock", call | {"caller": {"session_id": session}})
        return _outcome(answer.get("result") or answer, refused)

    def register(self, session, **fields):
        frame = {"t": "register", "proto": 1, "harness": "pi", "session_id": session, "pid": 0, "cwd": "/project"}
        answer = self.ask(f"agent.sock {session}", frame | {"title": "work", "status": "idle"} | fields)
        self._capabilities[session] = answer.get("capability")

    def tell(self, session, **frame):
        self.say(f"agent.sock {session}", frame | {"capability": self._capabilities[session]})

    def take(self, session, count=1):
        """Acknowledges so many deliveries, and gives the id of the last."""
        for id in [self.hear(f"agent.sock {session}")["id"] for _ in range(count)]:
            self.tell(session, t="deliver_ack", id=id, persisted=True)
        return id

    def _note(self, on, direction, value):
        self.steps.append({"on": on, direction: self.stage.neutral(value)})

    def _pass_on(self, daemon):
        headers = {"Authorization": daemon.request.headers["Authorization"]}
        url = self.stage.url.replace("http", "ws") + daemon.request.path
        with connect(url, additional_headers=headers, proxy=None) as hub, contextlib.suppress(ConnectionClosed):
            threading.Thread(target=self._pass_down, args=[hub, daemon], daemon=True).start()
            for message in daemon:
                self._note("wire", "sent", json.loads(message))
                hub.send(message)

    def _pass_down(self, hub, daemon):
        """The hub sends pings, and a briefing again, when it likes. One that tells of calls must be awaited."""
        briefings = []
        with contextlib.suppress(ConnectionClosed):
            for message in hub:
                for frame in unbatched(json.loads(message)):
                    if frame["t"] != "ping" and frame not in briefings:
                        self._note("wire", "got", frame)
                    briefings += [frame] if frame["t"] == "briefing" and not frame.get("has_calls") else []
                daemon.send(message)


def _outcome(result, refused):
    assert result.get("error", {}).get("code") == refused, result
    return result
