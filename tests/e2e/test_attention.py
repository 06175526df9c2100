"""What an adapter says of its session reaches every place that shows the agent."""

from tests.support.basics import has, until


def listed(asker, agent):
    [found] = asker.list_agents(query=agent.address)["agents"]
    return found


def check_out(folder, branch):
    (folder / ".git").mkdir(parents=True, exist_ok=True)
    (folder / ".git/HEAD").write_text(f"ref: refs/heads/{branch}\n")


def test_attention_and_branch_reach_the_list_and_a_senders_result(mesh, ann, tmp_path):
    check_out(tmp_path / "shop", "main")
    bob, neighbour = mesh.beta.bare_session(), mesh.beta.bare_agent()
    bob.register(cwd=str(tmp_path / "shop"))
    until(lambda: ann.list_agents(query="shop main")["agents"], "its branch")

    check_out(tmp_path / "shop", "fix-tax")
    bob.tell(t="status", status="busy", attention="blocked", detail="<transit>\x1b[2J")
    blocked = {"attention": "blocked", "detail": "<transit>\x1b[2J", "push": True, "repo": "shop", "branch": "fix-tax"}
    until(lambda: has(listed(ann, bob), blocked), "bob to be blocked")
    text = ann.text("send_message", to=bob.address, message="from afar")
    assert "is blocked" in text and "<" not in text
    assert "is blocked" in neighbour.send_message(to=bob.address, message="next door")["recipient_note"]
    status = mesh.beta.run("status").stdout.decode()
    assert "blocked" in status and "fix-tax" in status and "\x1b" not in status

    bob.tell(t="status", status="busy")
    until(lambda: has(listed(ann, bob), {"attention": None, "detail": None}), "the attention to clear")
    assert "recipient_note" not in ann.send_message(to=bob.address, message="again")


def test_a_host_lists_its_own_agents_while_the_hub_is_away_and_keeps_their_times(own_mesh):
    beta = own_mesh.host("beta")
    bob, cat = beta.bare_agent(), beta.bare_agent()
    bob.tell(t="status", status="idle", attention="failed", detail="rate_limit")
    until(lambda: listed(cat, bob)["attention"], "bob to have failed")

    own_mesh.hub.kill()
    until(lambda: not bob.whoami()["connected"], "the link to drop")
    answer = cat.list_agents()
    assert {each["address"] for each in answer["agents"]} == {bob.address, cat.address}
    assert answer["only_host"] == "beta" and "hub is unavailable" in answer["note"]
    assert cat.refusal("list_agents", host="alpha") == "hub_unavailable"
    alone = listed(cat, bob)

    own_mesh.hub.start()
    until(lambda: "only_host" not in cat.list_agents(), "the link")
    until(lambda: listed(cat, bob)["status"] == "idle", "the roster")
    skew = {"since": None} if abs(beta.cli("status")["clock_skew_seconds"]) >= 1 else {}  # A slow greeting looks so.
    assert listed(cat, bob) | skew == alone | skew
