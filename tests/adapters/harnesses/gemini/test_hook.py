"""The hook in this process, which stands in for Gemini CLI outside tmux, against a real daemon and hub."""

import pytest

from adapters.harnesses.gemini import mail
from adapters.harnesses.gemini.hook import answer_hook_event
from adapters.harnesses.relaying import visit
from mesh.client.folder import DataFolder
from tests.adapters.harnesses.relaying.stand_ins import append, run_hook, running_daemon
from tests.support.basics import TIMEOUT, unique, until

API_ERROR = {"type": "error", "content": '[API Error: {"error":{"code":429,"message":"No credit for sk-secret"}}]'}


class Gemini:
    def __init__(self, folder, project, peer=None):
        self.folder = folder
        self.project = project
        self.peer = peer
        self.id = unique("session")

    @property
    def chat(self):
        return self.project / f"{self.id}.jsonl"

    def hook(self, name, **fields):
        event = {"session_id": self.id, "transcript_path": str(self.chat), "cwd": str(self.project)}
        return run_hook(answer_hook_event, self.folder, event | {"hook_event_name": name} | fields)

    def prompt(self, text):
        """Gives the id of its row."""
        parts = [{"text": text}]
        if added := self.hook("BeforeAgent", prompt=text):
            context = added["hookSpecificOutput"]["additionalContext"].replace("<", "&lt;").replace(">", "&gt;")
            parts.append({"text": f"<hook_context>{context}</hook_context>"})
        append(self.chat, {"type": "user", "id": (id := unique("row")), "content": parts})
        return id

    def tool_returns(self, tool, text):
        result = {"functionResponse": {"name": tool, "response": {"output": text}}}
        append(self.chat, {"type": "user", "id": unique("row"), "content": [result]})

    def is_listed(self, **fields):
        def listed():
            agents = self.peer.list_agents(query=str(self.project))["agents"]
            return len(agents) == 1 and fields.items() <= agents[0].items() and agents[0]["address"]

        return until(listed, f"the agent to have {fields}")

    def send(self, text, **more):
        return self.peer.send_message(to=self.is_listed(), message=text, **more)["id"]

    def state(self, id):
        return self.peer.message_status(id=id)["recipients"][0]["state"]

    def has(self, id):
        until(lambda: self.state(id) == "injected", f"{id} to be acknowledged")


@pytest.fixture
def gemini(mesh, ann, tmp_path, monkeypatch):
    for module, name in ((mail, "_SILENCE_SECONDS"), (mail, "TIMEOUT_SECONDS"), (visit, "TIMEOUT_SECONDS")):
        monkeypatch.setattr(module, name, TIMEOUT)
    gemini = Gemini(DataFolder(mesh.beta.data), tmp_path, ann)
    gemini.hook("SessionStart", source="startup")
    return gemini


def test_mail_goes_on_with_the_turn_and_is_acknowledged_only_on_the_chat_files_word(gemini):
    gemini.is_listed(status="idle", push=False, harness="gemini")
    first = gemini.send("if a < b: ask ann@host")
    gemini.prompt("go")
    second = gemini.send("second")
    answer = gemini.hook("AfterAgent")
    mail = answer["reason"]
    assert answer["decision"] == "deny" and "\nif a < b: ask ann@host\n" in mail
    assert mail.index(first) < mail.index(second)

    # Neither a tool that prints it nor a prompt that has failed proves anything.
    gemini.tool_returns("run_shell_command", mail)
    append(gemini.chat, {"$rewindTo": gemini.prompt(mail)}, API_ERROR)
    assert not gemini.hook("AfterAgent")
    gemini.is_listed(status="idle", push=False, attention="failed", detail="HTTP 429")
    assert gemini.state(first) == "queued"

    gemini.prompt("try again")
    gemini.is_listed(status="busy", attention=None)
    assert gemini.hook("AfterAgent")["reason"] == mail
    assert not gemini.hook("AfterAgent"), "A session that saves no chat would go on for ever."
    gemini.prompt(mail)
    gemini.hook("AfterTool", tool_name="glob")
    gemini.has(first)
    gemini.has(second)

    # What the model has read for itself is not shown again.
    read = gemini.send("third")
    gemini.tool_returns("mcp_transit_read_inbox", mail.replace(second, read))
    assert not gemini.hook("AfterAgent")
    gemini.has(read)
    gemini.is_listed(status="idle", push=False)


def test_a_quiet_message_prolongs_no_turn_and_goes_with_the_next_prompt_even_after_a_clear(gemini):
    address = gemini.is_listed()
    quiet = gemini.send("a > b", wake=False)
    assert not gemini.hook("AfterAgent")
    gemini.id = unique("session")
    gemini.hook("SessionStart", source="clear")
    gemini.prompt("go")
    assert quiet in gemini.chat.read_text() and "truncated" in gemini.chat.read_text()
    assert not gemini.hook("AfterAgent")
    gemini.has(quiet)
    gemini.is_listed(address=address)


def test_it_reports_a_dialog_and_the_edits_that_succeed(tmp_path):
    with running_daemon() as daemon:
        gemini = Gemini(daemon.folder, tmp_path)
        details = {"type": "exec", "title": "Confirm", "command": "deploy sk-secret"}
        gemini.hook("Notification", notification_type="ToolPermission", details=details)
        daemon.next("register", attention="blocked", detail="permission prompt: run_shell_command")
        for tool, path, error in (("replace", "a", {"error": {}}), ("read_file", "b", {}), ("write_file", "c", {})):
            gemini.hook("AfterTool", tool_name=tool, tool_input={"file_path": path}, tool_response=error)
        assert "attention" not in daemon.next("register", features=["pulls"])
        assert daemon.next("edited")["paths"] == [str(tmp_path / "c")]
        daemon.stop()
        assert not gemini.hook("AfterAgent")
