"""Several processes as one hub. Hosts here are enrolled with one process each, so that every message crosses."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest
from redis import Redis as Client

from mesh.ledger.db import transactions
from tests.adapters.connectors.fakes.telegram import FakeTelegram
from tests.postgres.cluster import ClusterMesh, HubProcess
from tests.postgres.services import PgBouncer, Postgres, Redis, new_database, query
from tests.support import oauth
from tests.support.agents import Guest, Refused
from tests.support.basics import MANAGE, TIMEOUT, TRANSIT, until, uuid7
from tests.support.channels import Channel
from tests.support.http import fetch
from tests.support.mesh import Mesh, Node

KEY = {"TRANSIT_SECRET_KEY": "k" * 20 + "one key for all the processes of this hub"}
SWEEP_SECONDS = 10


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def cluster(postgres, redis):
    with ClusterMesh(postgres.url, redis.url, **KEY) as mesh:
        mesh.far = mesh.host("far", url=mesh.hub.second.url)
        yield mesh


@pytest.fixture
def unstarted(postgres, redis):
    mesh = ClusterMesh(postgres.url, redis.url)
    yield mesh
    mesh.__exit__()


def surely(call, **arguments):
    def attempt():
        try:
            return call(**arguments)
        except Refused as refused:
            assert refused.code == "hub_unavailable"
        except AssertionError:  # a guest's request that the balancer could not pass on
            pass

    return until(attempt, "an answer", 3 * TIMEOUT)


def start_together(processes):
    for each in processes:
        each.process = each.spawn([TRANSIT, *each.command])
    for each in processes:
        until(lambda: each.process.poll() is not None or fetch(f"{each.url}/healthz")[0] == 200, "it", 9 * TIMEOUT)  # noqa: B023
        assert each.process.poll() is None, each.log.read_text()


def test_a_wake_up_crosses_processes_and_carries_no_message(cluster, redis):
    ann, bob = cluster.hub.bare_agent(), cluster.far.bare_agent()
    with Client(port=redis.port).pubsub(ignore_subscribe_messages=True) as eavesdropper:
        eavesdropper.psubscribe("*")
        for number in range(5):  # by the sweep alone, at most one would be in time
            sent = ann.send_message(to=bob.address, message=f"confidential {number}")
            assert bob.receive(SWEEP_SECONDS / 2).id == sent["id"]
        heard = b"".join(each["data"] for _ in range(50) if (each := eavesdropper.get_message(timeout=0.01)))
    assert b"entries" in heard
    assert b"confidential" not in heard


def test_numbers_stay_gapless_while_both_processes_write(cluster):
    talkers = [node.bare_agent() for node in (cluster.hub, cluster.far) for _ in range(2)]
    reader = cluster.far.bare_agent()
    room = reader.create_room(name="crossing")["room"]
    for talker in talkers:
        talker.join_room(room=room)

    def talk(talker):
        return [talker.send_message(to=to, message="x")["id"] for _ in range(20) for to in (room, reader.address)]

    with ThreadPoolExecutor() as pool:
        sent = [id for ids in pool.map(talk, talkers) for id in ids]

    def everything():
        entries = reader.read_inbox(after=0, limit=200)["entries"]
        return entries if {entry["id"] for entry in entries} >= set(sent) else None

    entries = until(everything, "every message")
    assert [entry["seq"] for entry in entries] == list(range(1, len(entries) + 1))
    assert [entry["room_seq"] for entry in entries if entry["kind"] == "room"] == list(range(1, 81))


def test_a_file_is_fetched_once_whichever_process_takes_its_webhook(cluster):
    with FakeTelegram(webhook=True) as telegram:
        channel = Channel(cluster, telegram, cluster.far.bare_agent())
        for url in (cluster.process_url, cluster.hub.second.url):
            telegram.hook_url = url + urlsplit(telegram.hook_url).path
            telegram.send_file("build.log")
            channel.hear("attachment att_")
        assert len(telegram.downloads) == 2
        channel.command("remove")


def test_commands_work_from_a_folder_that_has_only_the_settings(cluster):
    desk, bob = HubProcess(cluster, "desk"), cluster.far.bare_agent()
    assert desk.cli("host", "add", "another")["command"].count(cluster.url) == 1
    sent = desk.cli("send", bob.address, "from a desk", "--as-operator")
    assert bob.receive(SWEEP_SECONDS / 2).id == sent["id"]
    assert not (desk.data / "ledger.sqlite3").exists()


def test_a_process_that_starts_and_stops_in_its_own_folder_leaves_the_others_hosts_connected(cluster):
    def links():
        return query(cluster.backends["TRANSIT_DATABASE_URL"], "SELECT name, link FROM mesh_host ORDER BY name")

    cluster.far.bare_agent()
    before = links()
    third = HubProcess(cluster, "third", "--no-daemon").start()
    assert links() == before
    its_host = cluster.host("visitor", url=third.url)
    its_host.bare_agent()
    third.kill(signal.SIGTERM)
    assert links() == [*before, ("visitor", None)]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_losing_redis_loses_nothing(cluster, redis, how):
    ann, bob = cluster.hub.bare_agent(), cluster.far.bare_agent()
    returns = cluster.hub.second.log.read_text().count("Redis is back")
    redis.signal(how)
    try:
        sent = [ann.send_message(to=bob.address, message="without Redis")["id"] for _ in range(3)]
        sent.append(cluster.hub.cli("send", bob.address, "from a command", "--as-operator")["id"])
        assert [bob.receive().id for _ in sent] == sent
        until(lambda: cluster.hub.second.log.read_text().count("Cannot use the Redis") > returns, "the warning")
    finally:
        redis.kill()
        redis.start()
    until(lambda: cluster.hub.second.log.read_text().count("Redis is back") > returns, "Redis")


def test_the_hub_outlives_a_crash_of_postgresql(cluster, postgres):
    ann, bob = cluster.hub.bare_agent(), cluster.far.bare_agent()
    postgres.kill()
    try:
        sent = ann.send_message(to=bob.address, message="meanwhile")
        assert sent["status"] == "spooled"
        refusal = cluster.hub.fails("host", "list")
    finally:
        postgres.start()
    assert f"127.0.0.1:{postgres.port}" in refusal
    assert bob.receive(3 * TIMEOUT).id == sent["id"]


def test_a_writer_that_freezes_halfway_through_a_request_loses_the_lock(cluster):
    ann, bob = cluster.hub.bare_agent(), cluster.far.bare_agent()
    frozen = psycopg.connect(cluster.backends["TRANSIT_DATABASE_URL"]).pgconn
    frozen.exec_(f"BEGIN; SELECT pg_advisory_xact_lock({transactions._WRITE_LOCK})".encode())
    frozen.enter_pipeline_mode()
    frozen.send_query_params(b"SELECT 1", None)
    frozen.send_flush_request()
    frozen.flush()
    sent = ann.send_message(to=bob.address, message="behind the lock")
    assert sent["status"] == "spooled"
    assert bob.receive(3 * TIMEOUT).id == sent["id"]
    frozen.finish()


def test_a_hub_runs_behind_pgbouncer_with_its_own_settings(postgres, redis):
    with PgBouncer(postgres) as pooler, ClusterMesh(pooler.url, redis.url) as mesh:
        ann, bob = mesh.hub.bare_agent(), mesh.host("far", url=mesh.hub.second.url).bare_agent()
        sent = ann.send_message(to=bob.address, message="through the pooler")
        assert bob.receive().id == sent["id"]
        assert [each["id"] for each in bob.search_messages(query="pooler")["entries"]] == [sent["id"]]
        assert mesh.hub.cli("backup", mesh.root / "backup.zip")["bytes"]

        show = "from django.db import connection as c; print(*c.cursor().execute('SHOW {}').fetchone())"
        command = [*MANAGE, "shell", "-v", "0", "-c", show.format("idle_in_transaction_session_timeout")]
        assert subprocess.check_output(command, env=mesh.hub.env(), text=True) == "10s\n"


def test_hosts_and_guests_carry_on_when_the_process_that_serves_them_dies(unstarted):
    mesh = unstarted.__enter__()
    mesh.hub.second.kill()
    beta = mesh.host("beta")
    bob = beta.bare_agent()
    guest = mesh.guest("--contact", bob.address)
    mesh.hub.second.start()
    Node.kill(mesh.hub)
    sent = surely(guest.send_message, to=bob.address, message="are you there?", message_id=uuid7())
    assert bob.receive(3 * TIMEOUT).id == sent["id"]
    bob.send_message(to=guest.address, message="yes")
    assert surely(guest.wait_for_message)["entries"][0]["body"] == "yes"


def test_processes_that_start_together_migrate_once(unstarted):
    unstarted.backends |= KEY
    start_together([HubProcess(unstarted, name, "--no-daemon") for name in ("one", "two")])
    database = unstarted.backends["TRANSIT_DATABASE_URL"]
    assert query(database, "SELECT app, name FROM django_migrations GROUP BY 1, 2 HAVING count(*) > 1") == []
    assert query(database, "SELECT address FROM mesh_agent") == [("operator@transit",)]


def test_processes_in_one_folder_share_its_key_and_another_folder_must_be_told_it(unstarted):
    start_together([HubProcess(unstarted, name, "--no-daemon", folder="shared") for name in ("one", "two")])
    stranger = HubProcess(unstarted, "stranger", "--no-daemon")
    assert "TRANSIT_SECRET_KEY" in stranger.fails(*stranger.command)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://transit:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://transit:hunter2@127.0.0.1:{port}", "not of the form"),
        ("postgresql://transit:hun/ter2@127.0.0.1:{port}/postgres", "not of the form"),
    ],
)
def test_a_wrong_database_is_one_sentence_without_the_password(unstarted, postgres, url, cause):
    unstarted.backends["TRANSIT_DATABASE_URL"] = url.format(port=postgres.port)
    [sentence] = unstarted.hub.fails(*unstarted.hub.command).splitlines()
    assert cause in sentence
    assert "ter2" not in sentence


def test_a_backup_moves_a_hub_from_sqlite_to_postgresql_and_back(ready_ledger, postgres, redis):
    with Mesh(TRANSIT_OAUTH="true") as mesh:
        mesh.settings.pop("TRANSIT_OAUTH")  # The commands must copy its tables without being told of it.
        desk = oauth.Client(oauth.web(mesh.url)).connect(oauth.signed_in(mesh))
        beta = mesh.host("beta")
        ann, bob = mesh.hub.bare_agent(), beta.bare_agent()
        source = mesh.source(bob.address)
        first = ann.send_message(to=bob.address, message="written on sqlite")
        assert bob.receive().id == first["id"]
        hub, database = mesh.hub, new_database(postgres.url)
        on_postgresql = {"TRANSIT_DATABASE_URL": database, "TRANSIT_REDIS_URL": redis.url} | KEY
        for name, backends in (("postgresql", on_postgresql), ("sqlite", {})):
            hub.cli("backup", mesh.root / "hub.backup")
            hub.kill(signal.SIGTERM)
            mesh.backends, hub = backends, HubProcess(mesh, name)
            hub.command = mesh.hub.command
            hub.cli("restore", mesh.root / "hub.backup")
            hub.start({"TRANSIT_OAUTH": "true"})
            assert Guest(mesh.url, "", desk.token).whoami() and desk.refresh().status_code == 200
            assert surely(bob.search_messages, query="sqlite")["entries"][-1]["id"] == first["id"]
            assert source.deliver() == bob.receive().id
        mesh.backends = on_postgresql
        assert urlsplit(database).password not in (refusal := HubProcess(mesh, "x").fails("restore", "hub.backup"))
        assert "in use" in refusal
        assert [entry["seq"] for entry in bob.read_inbox(after=0)["entries"]] == [1, 2, 3]


def test_quiet_messages_from_another_process_wait_for_one_that_wakes(cluster):
    ann, bob = cluster.hub.bare_agent(), cluster.far.bare_agent()
    quiet = [ann.send_message(to=bob.address, message=f"fyi {number}", wake=False)["id"] for number in range(40)]
    assert bob.drain() == []
    waking = cluster.far.bare_agent().send_message(to=bob.address, message="act")["id"]
    assert [got.id for got in bob.expect(41)] == [*quiet, waking]
