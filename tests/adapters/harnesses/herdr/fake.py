"""A stand-in for Herdr 0.8.2 (protocol 20), written from its API schema and its handlers."""

import contextlib
import itertools
import json
import re
import socketserver
import threading
import uuid

RULE = "─" * 40
# method: (required, optional). Herdr ignores other parameters, but a misspelt one should fail a test.
PARAMETERS = {
    "ping": (set(), set()),
    "agent.list": (set(), set()),
    "agent.rename": ({"target"}, {"name"}),
    "agent.prompt": ({"target", "text"}, {"wait"}),
    "agent.send_keys": ({"target", "keys"}, set()),
    "pane.process_info": (set(), {"pane_id"}),
    "pane.read": ({"pane_id", "source"}, {"lines", "format", "strip_ansi"}),
}
_numbers = itertools.count(1)


class Refusal(Exception):
    pass


class HangUp(Exception):
    pass


class Agent:
    def __init__(self, kind, name=None, status="idle", shell_pid=None, cwd=None):
        self.kind, self.name, self.status, self.shell_pid = kind, name, status, shell_pid
        self.terminal_id, self.pane_id, self.former_ids = f"term_{uuid.uuid4().hex[:14]}", f"w1:p{next(_numbers)}", []
        self.cwd, self.draft, self.reads = cwd or f"/project/{self.terminal_id}", "", 0
        self.typed = []  # all that was submitted in the pane
        self.keys = []
        self.refusals = []  # codes for the next prompts, before anything is typed
        self.after_typing = []  # functions for the next prompts, which may raise

    def move(self):
        self.former_ids.append(self.pane_id)
        self.pane_id = f"w2:p{next(_numbers)}"

    def submit(self, text):
        self.typed.append(self.draft + text)
        self.draft = ""

    def info(self):
        workspace = self.pane_id.partition(":")[0]
        always = {"terminal_id": self.terminal_id, "pane_id": self.pane_id, "agent_status": self.status}
        place = {"workspace_id": workspace, "tab_id": f"{workspace}:t1", "focused": False}
        unless_unset = {"agent": self.kind, "name": self.name, "cwd": self.cwd, "title": "a task"}
        counters = {"state_change_seq": 0, "revision": 0}
        return always | place | counters | {key: value for key, value in unless_unset.items() if value}

    def screen(self, ansi):
        suggestion = "\x1b[2mrun the tests\x1b[0m" if ansi else "run the tests"
        history = [f"> {text}" for text in self.typed]
        return "\r\n".join([*history, "Done.", RULE, f"> {self.draft or suggestion}", RULE, "? for help"])


class FakeHerdr:
    def __init__(self, path):
        self.path, self.agents, self.methods, self.is_confused = path, [], [], False
        self.version = "0.8.2"
        self.start()

    def start(self):
        self.path.unlink(missing_ok=True)
        self.is_closed = False
        self._server = socketserver.ThreadingUnixStreamServer(str(self.path), self._serve)
        self._server.daemon_threads = True
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        """Like a crash, it leaves the socket's file behind."""
        self.is_closed = True
        self._server.shutdown()
        self._server.server_close()

    def open(self, kind="gemini", name=None, **more):
        self.agents.append(agent := Agent(kind, name, **more))
        return agent

    def update(self):
        """A live update keeps the panes and their processes, and gives every terminal a new id."""
        for agent in self.agents:
            agent.terminal_id = f"term_{uuid.uuid4().hex[:14]}"

    def _serve(self, connection, address, server):
        with connection.makefile("rb") as lines, contextlib.suppress(HangUp, OSError, ValueError):
            connection.sendall(json.dumps(self._answer(json.loads(lines.readline()))).encode() + b"\n")

    def _answer(self, request):
        method, params = request.get("method"), request.get("params")
        self.methods.append(method)
        required, optional = PARAMETERS.get(method, ({"a known method"}, set()))
        if not (isinstance(request.get("id"), str) and required <= params.keys() <= required | optional):
            return {"id": "", "error": {"code": "invalid_request", "message": "invalid request"}}
        try:
            if self.is_confused:
                raise Refusal("server_unavailable")
            return {"id": request["id"], "result": getattr(self, method.replace(".", "_"))(**params)}
        except Refusal as refusal:
            return {"id": request["id"], "error": {"code": str(refusal), "message": f"it is {refusal}"}}

    def _agent(self, target):
        for agent in self.agents:
            if target in (agent.pane_id, agent.name):
                return agent
        raise Refusal("agent_not_found")

    def _pane(self, pane_id):
        for agent in self.agents:
            if pane_id in (agent.pane_id, *agent.former_ids):
                return agent
        raise Refusal("pane_not_found")

    def ping(self):
        return {"type": "pong", "version": self.version, "protocol": 20}

    def agent_list(self):
        return {"type": "agent_list", "agents": [agent.info() for agent in self.agents]}

    def agent_rename(self, target, name=None):
        agent = self._agent(target)
        if name and not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name):
            raise Refusal("invalid_agent_name")
        if name and any(other.name == name for other in self.agents if other is not agent):
            raise Refusal("agent_name_taken")
        agent.name = name
        return {"type": "agent_info", "agent": agent.info()}

    def agent_prompt(self, target, text, wait=None):
        agent = self._agent(target)
        if agent.status == "blocked" or agent.refusals:
            raise Refusal(agent.refusals.pop(0) if agent.refusals else "agent_blocked")
        agent.submit(text)
        if agent.after_typing:
            agent.after_typing.pop(0)()
        return {"type": "agent_prompted", "agent": agent.info()}

    def agent_send_keys(self, target, keys):
        self._agent(target).keys += keys
        return {"type": "ok"}

    def pane_process_info(self, pane_id):
        agent = self._pane(pane_id)
        shell = {"shell_pid": agent.shell_pid} if agent.shell_pid else {}
        return {"type": "pane_process_info", "process_info": {"pane_id": agent.pane_id, **shell}}

    def pane_read(self, pane_id, source, format="text", lines=None, strip_ansi=True):
        agent = self._pane(pane_id)
        agent.reads += 1
        place = {key: agent.info()[key] for key in ("pane_id", "workspace_id", "tab_id", "revision")}
        read = {"source": source, "format": format, "text": agent.screen(format == "ansi"), "truncated": False}
        return {"type": "pane_read", "read": place | read}
