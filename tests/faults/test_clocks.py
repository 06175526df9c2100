import contextlib
import signal
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.chaos.proxy import Proxy
from tests.support.basics import until, uuid7

HOUR = 3600


@pytest.fixture(scope="module")
def laptop(shared_mesh):
    shift = shared_mesh.root / "clock-shift"

    def set_clock(seconds):
        shift.with_suffix(".new").write_text(str(seconds))
        shift.with_suffix(".new").replace(shift)

    set_clock(0)
    with contextlib.closing(Proxy(urlsplit(shared_mesh.url).port)) as network:
        node = shared_mesh.host("laptop", url=network.url)
        node.kill()
        node.start({"PYTHONPATH": str(Path(__file__).with_name("shifted_clock")), "CLOCK_SHIFT": str(shift)})
        node.set_clock, node.network = set_clock, network
        yield node


def test_a_clock_that_jumps_by_hours_loses_and_reorders_nothing(mesh, laptop):
    sender, neighbour, far = laptop.bare_agent(), laptop.bare_agent(), mesh.hub.bare_agent()
    sent = {neighbour: [], far: []}
    for hours, network in ((9, laptop.network.mend), (-30, laptop.network.cut), (2, laptop.network.cut), (-5, None)):
        laptop.set_clock(hours * HOUR)
        (network or laptop.network.mend)()
        for recipient, ids in sent.items():
            ids.append(sender.send_message(to=recipient.address, message=f"{hours} hours off")["id"])
    for recipient, ids in sent.items():
        arrived = [recipient.receive() for _ in ids]
        assert [each.id for each in arrived] == ids
        assert [each.attrs["ts"] for each in arrived] != sorted(each.attrs["ts"] for each in arrived)
    until(lambda: sender.whoami()["connected"], "the link")
    assert [entry["id"] for entry in neighbour.read_inbox(after=0)["entries"]] == sent[neighbour]
    assert laptop.cli("status")["clock_skew_seconds"] == pytest.approx(-5 * HOUR, abs=60)


def test_a_laptop_that_sleeps_through_the_night_catches_up_in_order(mesh, laptop):
    laptop.set_clock(0)
    sleeper, ann, key = laptop.bare_agent(), mesh.hub.bare_agent(), uuid7()
    laptop.network.stall()
    last_words = sleeper.send_message(to=ann.address, message="closing the lid", message_id=key)
    laptop.process.send_signal(signal.SIGSTOP)
    overnight = [ann.send_message(to=sleeper.address, message=f"news {number}")["id"] for number in range(40)]
    laptop.network.cut()
    laptop.network.mend()
    laptop.set_clock(10 * HOUR)
    laptop.process.send_signal(signal.SIGCONT)
    assert [sleeper.receive().id for _ in overnight] == overnight
    assert sleeper.send_message(to=ann.address, message="closing the lid", message_id=key)["id"] == last_words["id"]
    morning = sleeper.send_message(to=ann.address, message="good morning")
    assert [ann.receive().id, ann.receive().id] == [last_words["id"], morning["id"]]
