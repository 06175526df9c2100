"""A host that goes back to a copy of its data folder, with real processes. tests/recovery has the many cases."""

import shutil

from tests.support.basics import until


def test_a_session_that_the_copy_does_not_know_gets_its_name_and_its_mail_back(own_mesh):
    beta, ann = own_mesh.host("beta"), own_mesh.hub.bare_agent("ann")
    beta.kill()
    shutil.copytree(beta.data, copy := own_mesh.root / "copy", ignore=shutil.ignore_patterns("*.sock"))
    beta.start()
    session = beta.bare_agent("worker")
    session.claim_name(name="reviewer")
    beta.kill()
    waiting = ann.send_message(to="worker@beta", message="while the host was away")["id"]
    shutil.rmtree(beta.data)
    copy.rename(beta.data)
    beta.start()

    resumed = beta.bare_session()
    resumed.register(session_id=session.session_id, name="worker")
    assert resumed.receive().id == waiting
    until(lambda: resumed.whoami()["address"] == "reviewer@beta", "its name")
