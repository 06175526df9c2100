import pytest

from mesh.client.folder import replacing, write_private


def test_a_file_is_replaced_whole_or_not_at_all_and_leaves_no_draft(tmp_path):
    path = tmp_path / "record"
    write_private(path, b"first")
    with pytest.raises(OSError, match="disk is full"), replacing(path) as file:
        file.write(b"sec")
        raise OSError("The disk is full")
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == {path: b"first"}
    assert path.stat().st_mode & 0o777 == 0o600


def test_two_writers_in_one_process_do_not_mix_their_bytes(tmp_path):
    path = tmp_path / "record"
    with replacing(path) as slow:
        slow.write(b"slow")
        write_private(path, b"quick and long")
    assert path.read_bytes() == b"slow"
