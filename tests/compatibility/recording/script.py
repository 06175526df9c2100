"""What the transcript asks of the stored mesh: first what it holds, then every tool, command and route."""

import functools
import hashlib

from tests.compatibility.recording.state import KEY, UNSENT_KEY

_ON_BETA = {"TRANSIT_DATA_DIR": "/mesh/beta"}


def perform(recorder, facts):
    for part in (_stored_ledger, _stored_secrets, _stored_spool, _tools, _team, _channels, _commands, _routes):
        part(recorder, facts)


def _stored_ledger(mesh, facts):
    for subject in ("host", "name", "room", "agent", "contact", "integration", "config", "request", "alert", "oauth"):
        mesh.command(f"{subject} list")
    mesh.command("delivery list --limit 0")
    for delivery in ("posted", "failed", "pending", "cancelled", "open"):
        mesh.command(f"delivery show {facts[delivery]}")
    mesh.command("room log ops")
    mesh.command("inbox --as-operator")
    gus = functools.partial(mesh.as_guest, facts["gus"])
    for tool in ("whoami", "check_inbox", "list_contacts", "list_agents", "list_rooms"):
        gus(tool)
    gus("read_inbox", after=0)
    gus("search_messages", query="déjà")
    gus("send_message", to="ann@alpha", message="Yes.", reply_to=facts["asked"], message_id=KEY)
    gus("send_message", "idempotency_conflict", to="ann@alpha", message="No.", message_id=KEY)
    mesh.http(gus("download_attachment", attachment_id=facts["attachment"])["url"])


def _stored_secrets(mesh, facts):
    mesh.as_guest(facts["hal"], "send_message", "forbidden", to="bob@beta", message="Let me in.")
    mesh.http("/mcp", 401, facts["gone"], json={})
    mesh.as_guest(facts["access_token"], "whoami")
    mesh.http("/metrics", token="for-the-fixture")
    mesh.command(f"enroll --url {mesh.stage.url} --code {facts['code']}", TRANSIT_DATA_DIR="/mesh/gamma")
    mesh.command("config get delivery_mode", **_ON_BETA)


def _stored_spool(mesh, facts):
    mesh.say("daemon", "start")
    mesh.register("b", name="robert")
    mesh.take("b", 2)
    mesh.register("c", name="kit")
    mesh.take("c")
    mesh.as_session("c", "send_message", to="operator@transit", message="Unsent, as cat.", message_id=UNSENT_KEY)
    mesh.as_session("c", "send_message", "contact_required", to="ann@alpha", message="Still blocked.")
    mesh.as_session("b", "read_inbox", after=0)
    mesh.register("p", cwd="/pinned")
    mesh.register("x", harness="not a name")
    mesh.as_session("p", "list_agents", host="beta")
    mesh.command("inbox --as-operator --mark-handled")
    mesh.command("name list")


def _tools(mesh, facts):
    bob, kit = (functools.partial(mesh.as_session, session) for session in "bc")
    bob("whoami")
    asked = bob("send_message", to="cat", message="Ready?")["id"]
    mesh.take("c")
    kit("send_message", to="robert@beta", message="Ready.", reply_to=asked)
    mesh.take("b")
    bob("wait_for_message", reply_to=asked, timeout_seconds=5)
    bob("message_status", id=asked)
    kit("read_message", id=asked)
    kit("mark_handled", delivery_id=asked)
    kit("set_inbox_bookmark", sequence=kit("check_inbox")["latest_seq"])
    kit("search_messages", query="ready", limit=1)
    kit("claim_name", "name_taken", name="bob")
    kit("claim_name", name="kitty")

    kit("create_room", name="lab", policy="open")
    bob("join_room", room="#lab", notify="all")
    kit("send_message", to="#lab", message="Welcome.")
    mesh.take("b")
    bob("read_room", room="lab", after=0)
    bob("leave_room", room="lab")
    bob("list_rooms")

    bob("reject_contact_request", request_id=bob("list_contact_requests")["incoming"][0]["request_id"])
    request = bob("request_contact", address="gus@guest", note="Hello.")["request_id"]
    mesh.as_guest(facts["gus"], "accept_contact_request", request_id=request)
    mesh.take("b")
    bob("block_contact", address="kitty")
    bob("list_contacts")
    bob("unblock_contact", address="kitty")

    upload = bob("upload_attachment", filename="a.txt", size=3, sha256=hashlib.sha256(b"abc").hexdigest())
    mesh.http(upload["url"], method="PUT", text="abc")
    bob("complete_attachment", attachment_id=upload["attachment_id"])
    bob("send_message", to="gus@guest", message="Attached.", attachments=[upload["attachment_id"]])

    mesh.tell("p", t="status", status="busy")
    mesh.register("q", replaces="p")
    bob("send_message", to="#ops", message="A post.")
    bob("check_inbox")


def _team(mesh, facts):
    bob, kit = (functools.partial(mesh.as_session, session) for session in "bc")
    mesh.register("w", name="wes", cwd="/mesh/home-alpha", features=["quiet"])
    wes = functools.partial(mesh.as_session, "w")
    wes("check_inbox")  # By its answer the hub knows the agent.
    bob("create_room", name="crew", members=["wes"])
    mesh.take("w")
    wes("join_room", room="crew", notify="quiet")
    bob("send_message", to="wes", message="No hurry.", wake=False)
    mesh.take("w")

    asked = bob("send_message", to="wes", message="Build it.", expect_reply_seconds=3600)["id"]
    mesh.take("w")
    wes("list_requests")
    wes("send_message", to="bob", message="On it.", reply_to=asked, final=False)
    mesh.take("b")
    bob("cancel_message", id=asked)
    mesh.take("w")
    mesh.tell("w", t="status", status="busy", attention="blocked", detail="Bash")
    wes("whoami")
    wes("check_inbox")  # By its answer the hub knows the status.

    mesh.command("send wes Here. --attach /mesh/beta/pins.json --as-operator")
    attachment = wes("read_message", id=mesh.take("w"))["attachments"][0]
    # The recorder's tap carries no files, so only the command on the hub's machine shows that result.
    wes("save_attachment", "not_found", attachment_id="att_000000000000")
    wes("send_message", "forbidden", to="bob", message="A secret.", files=["/mesh/beta/host.json"])
    mesh.command(f"attachment get {attachment} --output /mesh/got.json --as-operator")
    kit("spawn_agent", "forbidden", name="w1", harness="pi")
    kit("stop_agent", "forbidden", address="wes")
    mesh.command("who wes")


def _channels(mesh, facts):
    bob = functools.partial(mesh.as_session, "b")
    mesh.command("integration resume slow")
    bob("read_message", id=mesh.take("b"))
    mesh.command(f"integration add ingest form --target bob --set reply_url={mesh.stage.site.url}/ --set secret=s")
    event = {"schema": "transit.ingest/1", "event_key": "1", "conversation_id": "c2", "content": "Help!", "user": "eli"}
    mesh.http("/ingest/form", 202, json=event, signed_by="s")
    id = mesh.take("b")
    mesh.http("/ingest/form", 200, json=event, signed_by="s")
    mesh.http("/ingest/form", 401, json=event, signed_by="another")
    bob("mark_handled", "read_required", delivery_id=id)
    bob("read_message", id=id)
    bob("chat_reply", delivery_id=id, conversation_id="c2", message="Here.")
    mesh.hear("site")
    bob("chat_reply", delivery_id=facts["posted"], conversation_id="c1", message="A second reply.")
    bob("read_message", id=facts["read"])
    bob("mark_handled", delivery_id=facts["read"])
    # Only a right signature is told of the pause, so the stored secret still opens.
    mesh.http("/ingest/site", 429, json=event, signed_by=facts["secret"])
    mesh.http("/hooks/slack/chat", 401, json={})


def _commands(mesh, facts):
    mesh.command("name rename kitty@beta kay")
    mesh.as_session("c", "check_inbox")  # its answer comes behind the news of the name
    mesh.as_session("c", "whoami")
    mesh.as_session("c", "check_inbox")
    sent = mesh.command("send ann 'By hand.' --as-operator")["id"]
    mesh.command(f"delivery cancel {sent}")
    mesh.command(f"delivery requeue {sent} --to ann")
    mesh.command(f"delivery dismiss {facts['failed']}")
    mesh.command(f"delivery repost {facts['failed']}")
    mesh.command(f"request cancel {facts['open']}")
    mesh.command("ask ann 'Anybody?' --timeout 1 --as-operator", exit=3)
    mesh.command(f"delivery read {mesh.command('send operator Noted. --quiet --as-operator')['id']}")
    mesh.command("agent add ivy --permissions send,contacts --contact ann")
    ivy = mesh.command("agent rotate ivy")["token"]
    for decision, address in (("accept", "role@alpha"), ("reject", "hal@guest")):
        mesh.command(f"contact {decision} {mesh.as_guest(ivy, 'request_contact', address=address)['request_id']}")
    for line in (
        *("contact add ivy hal", "agent set ivy --listed", "agent revoke ivy"),
        *("room create den --policy invite", "room add den ann", "room remove den ann", "room delete den"),
        *(f"integration {action} form" for action in ("test", "pause", "resume", "remove")),
        *("integration show chat", "integration set chat --target ann"),
        *("name release role@alpha", "name pin here", "name unpin", "host revoke gamma"),
        *("config set loop_limit 5", "config unset loop_limit", "tail --no-follow --last 2"),
        *("tail --no-follow --grep green", f"tail --no-follow --thread {facts['open']}"),
        *("status", "admin", "prune", "backup again.zip", "--version"),
    ):
        mesh.command(line)
    mesh.command("room log nowhere", exit=1)
    mesh.command("room log", exit=2)


def _routes(mesh, facts):
    for path in ("/healthz", "/SKILL.md", "/skill.md", "/.well-known/skills/transit/SKILL.md", "/admin/login/"):
        mesh.http(path)
    mesh.http("/.well-known/skills/index.json")
    mesh.http("/.well-known/oauth-protected-resource/mcp")
    mesh.http("/.well-known/oauth-authorization-server")
    mesh.http("/api/directory")
    mesh.http("/api/wake", token=facts["gus"])
    mesh.http("/ingest/site/health")
    mesh.http("/api/daemon/enroll", json={"code": mesh.command("host add delta")["code"], "daemon_ver": "0"})
