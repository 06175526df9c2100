from tests.support.repositories import git, repository


def test_agents_in_two_clones_on_two_hosts_are_told_of_the_file_that_both_edit(mesh, tmp_path):
    git(tmp_path, "clone", repository(tmp_path / "shop"), "clone")
    git(tmp_path / "clone", "switch", "-c", "fix-tax")
    ann = mesh.hub.agent(cwd=str(tmp_path / "shop"), features=["quiet"])
    bob = mesh.beta.agent(cwd=str(tmp_path), features=["quiet"])
    ann.tell(t="edited", paths="no list")
    ann.tell(t="edited", paths=["src/tax.py", "ann.py"])
    bob.tell(t="edited", paths=["\0", "ann.py", str(tmp_path / "clone/src/tax.py")])
    for agent, other, branch in ((ann, bob, "fix-tax"), (bob, ann, "main")):
        [notice] = agent.expect(1)
        assert notice.attrs["kind"] == "edit.overlap"
        assert f'{other.address} (on the branch "{branch}") have both edited "src/tax.py"' in notice.body
