import codecs
import json

import pytest

from mesh.client.config import load_config
from mesh.client.folder import data_folder
from mesh.client.text_files import read_text
from mesh.protocol.errors import TransitError
from transit_site.commands.administer.config import Config


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSIT_DATA_DIR", str(tmp_path))
    return data_folder()


@pytest.fixture
def config(folder, capsys):
    def run(*arguments):
        assert Config().main("config", [*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)["settings"]

    return run


def test_the_environment_wins_over_the_file_and_the_file_over_the_default(folder, monkeypatch):
    folder.config.write_text("send_rate = 5\nloop_limit = 7\n")
    monkeypatch.setenv("TRANSIT_SEND_RATE", " 0.5 ")
    loaded = load_config(folder)
    assert (loaded["send_rate"], loaded["loop_limit"], loaded["retention_days"]) == (0.5, 7, 30)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(folder, encoding):
    text = '# mine\r\nRetention-Days = " 7 "\r\nDELIVERY_MODE = "Prefer"\r\npublic_url = "HTTPS://Hub.example/"\r\n'
    folder.config.write_bytes(text.encode(encoding))
    loaded = load_config(folder)
    assert [loaded[key] for key in ("retention_days", "delivery_mode", "public_url")] == [
        7,
        "prefer",
        "https://hub.example",
    ]


@pytest.mark.parametrize(
    ("text", "named"),
    [("retention = 7", "retention"), ("send_rate = -1", "send_rate"), ("loop_limit = 1.5", "loop_limit"),
     ("send_rate = [", "config.toml"), ('public_url = "https://a/b"', "public_url"), ("send_rate = nan", "send_rate")],
)  # fmt: skip
def test_a_bad_value_or_key_is_named(folder, text, named):
    folder.config.write_text(text)
    with pytest.raises(TransitError, match=named):
        load_config(folder)


def test_a_bad_secret_is_named_but_not_repeated(folder, monkeypatch):
    monkeypatch.setenv("TRANSIT_DATABASE_URL", "mysql://me:hunter2@db/transit")
    with pytest.raises(TransitError, match="TRANSIT_DATABASE_URL") as refusal:
        load_config(folder)
    assert "hunter2" not in refusal.value.message


def test_set_and_unset_keep_the_rest_of_the_file(folder, config):
    folder.config.write_text("# why\nloop_limit = 7  # low\nSend-Rate = 1\n")
    assert config("set", "SEND_RATE", "5") == config("get", "send-rate") == {"send_rate": 5}
    assert config("unset", "send_rate") == {"send_rate": 20}
    assert folder.config.read_text() == "# why\nloop_limit = 7  # low\n"


def test_an_unknown_key_can_be_unset(folder, config):
    folder.config.write_text("retension_days = 7\n")
    config("unset", "retension_days")
    assert config("list")["retention_days"] == 30


def test_secrets_are_hidden_from_the_list_and_from_other_users(folder, config):
    assert config("set", "metrics_token", "hunter2")["metrics_token"] == config("list")["metrics_token"] == "(hidden)"
    assert config("get", "metrics_token") == {"metrics_token": "hunter2"}
    assert folder.config.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("content", "code"),
    [(b"caf\xe9", "invalid_argument"), (b"x" * 11, "body_too_large"), (b"x" * 9999, "body_too_large")],
)
def test_a_file_that_is_not_short_text_is_refused(tmp_path, content, code):
    (tmp_path / "note").write_bytes(content)
    with pytest.raises(TransitError) as refusal:
        read_text(tmp_path / "note", limit=10)
    assert refusal.value.code == code


def test_the_limit_is_that_of_the_text_not_of_its_encoding(tmp_path):
    (tmp_path / "note").write_bytes(codecs.BOM_UTF16_BE + ("x" * 10).encode("utf-16-be"))
    assert read_text(tmp_path / "note", limit=10) == "x" * 10


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("café au lait".encode("cp1252"), r"not UTF-8 text \(invalid continuation byte"),
        ("café".encode("utf-16")[:-1], r"not UTF-16-LE text \(truncated"),
        ("tea".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        ("tea".encode("utf-32"), "UTF-32"),
    ],
)
def test_a_file_that_cannot_be_decoded_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "note").write_bytes(content)
    with pytest.raises(TransitError, match=f"note is .*{cause}.*; save it as UTF-8"):
        read_text(tmp_path / "note", limit=100)
