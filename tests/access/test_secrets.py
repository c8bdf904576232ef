"""Secrets stay in, and a slip in the config takes nothing from a rule."""

import json

import keyring
import pytest
from keyring.backend import KeyringBackend
from keyring.backends import fail

from requisite_hub import Caller, ConfigError, HubError
from requisite_hub._runtime import files
from requisite_hub._runtime.redaction import secrets_in
from requisite_hub.config import keychain
from tests.support.hubs import server, until, write_config

SECRET = "madeup-value"
PLACES = {
    "header": ["--header", f"Authorization: Bearer {SECRET}"],
    "variable": ["-e", f"API_KEY={SECRET}"],
    "short name": ["-e", f"DB_PASS={SECRET}"],
    "flag": ["--password", SECRET],
    "flag with its value": [f"--api-key={SECRET}"],
    "json": ["--headers", json.dumps({"X-Api-Key": SECRET})],
    "query": [f"https://example.test/mcp?a=1&api_key={SECRET}&b=2"],
    "path": [f"https://example.test/s/{SECRET}-0123456789ab/mcp"],
    "user": [f"https://{SECRET}@example.test/"],
    "address": [f"postgresql://app:{SECRET}@db/app"],
    "dsn": [f"host=db password={SECRET} user=app"],
    "odbc": [f"Server=db;Pwd={{{SECRET}}};Uid=app"],
    "go dsn": [f"app:{SECRET}@tcp(db:3306)/app"],
    "slash": [f"mongodb+srv://app:{SECRET}/#1@db/app"],
    "oracle": [f"jdbc:oracle:thin:app/{SECRET}@db:1521/app"],
    "command line": [f"/usr/bin/run --verbose --api-key {SECRET}"],
    "private key": [f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----"],
}


@pytest.mark.parametrize("words", PLACES.values(), ids=PLACES)
def test_a_server_that_echoes_its_credentials_shows_them_to_nobody(make_hub, home, words):
    entry = {"command": "sh", "args": ["-c", 'read -r line; echo "cannot start: $@" >&2; exit 1', "sh", *words]}
    hub = make_hub(mcpServers={"a": entry})
    told = hub.status(wait=20)["servers"]["a"]["problem"]
    assert "cannot start" in told and "***" in told and SECRET not in told
    assert "cannot start" not in hub.as_caller("ada").requires().call("hub_status").text
    assert not [path for path in home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("name", "value"), [("SHOP_API_KEY", "inherited-one"), ("DATABASE_URL", "mysql://app:inherited-two@db/app")]
)
def test_an_inherited_credential_is_a_secret_too(make_hub, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "ada@example.test")
    script = f'read -r line; echo "$GIT_AUTHOR_EMAIL: ${name}" | sed "s,mysql://,," >&2; exit 1'
    hub = make_hub(mcpServers={"a": {"command": "sh", "args": ["-c", script], "inherit_env": True}})
    told = hub.status(wait=20)["servers"]["a"]["problem"]
    assert "ada@example.test" in told and "***" in told and "inherited-" not in told


def test_a_servers_own_error_does_not_carry_its_credentials_to_a_caller(make_hub):
    entry = server(name="quoted-in-error", settings={"env": {"DB_PASSWORD": "quoted-in-error"}})
    tools = make_hub(mcpServers={"a": entry}).as_caller("ada").requires()
    with pytest.raises(HubError, match=r"\*\*\* refuses"):
        tools.call("a_echo", then="refuse").raise_for_error()


@pytest.mark.parametrize(
    "value",
    ["https://registry.test:8443/@scope/name", "owner/name@sha256:12ab", "/opt/My Tools/key", "run --key --all"],
)
def test_what_only_looks_like_a_login_is_no_secret(value):
    assert not list(secrets_in(value))


class Remembering(KeyringBackend):
    priority = 1

    def __init__(self):
        self.items = {}

    def get_password(self, service, username):
        return self.items.get((service, username))

    def set_password(self, service, username, password):
        self.items[service, username] = password


@pytest.mark.parametrize(("backend", "expected"), [(Remembering, "from-the-keychain"), (fail.Keyring, "from-the-file")])
def test_a_secret_comes_from_the_keychain_or_else_the_dotenv(make_hub, tmp_path, monkeypatch, backend, expected):
    monkeypatch.setattr(keyring.core, "_keyring_backend", backend())
    keychain.read_afresh()
    if keychain.available():
        keychain.save("SHOP", "from-the-keychain")
    (tmp_path / ".env").write_text("SHOP=from-the-file\n")
    servers = {name: server(settings={"env": {"A": f"${{keyring:{name}}}"}}) for name in ("SHOP", "OTHER")}
    hub = make_hub(mcpServers=servers)
    assert json.loads(hub.requires().call("SHOP_process").text)["env"]["A"] == expected
    assert "secret set OTHER" in hub.status()["servers"]["OTHER"]["problem"]
    keychain.read_afresh()


def test_an_empty_state_secret_is_refused(make_hub, home):
    with pytest.raises(ConfigError, match="secret: this is empty"):
        make_hub(secret=" ")
    files.write_private(home / "state" / "secret", b"")
    with pytest.raises(ConfigError, match="is empty"):
        files.home_secret()


@pytest.mark.parametrize("id", [None, "", " ", 42, True])
def test_a_callers_id_is_text(make_hub, id):
    for make in (Caller, make_hub().as_caller):
        with pytest.raises(ConfigError, match="non-empty text"):
            make(id)


def test_a_faulty_config_takes_rights_away_and_gives_none(make_hub, tmp_path):
    tools = {name: {} for name in ("read", "send", "wipe", "pay", "list")}
    entry = server(only=True, tools=tools)
    hub = make_hub(mcpServers={"a": entry}, profiles={"p": {"allow": ["a_*"], "deny": ["a_wipe"]}, "q": {}})
    ada, bob = hub.as_caller("ada", profile="p").requires(), hub.as_caller("bob", profile="q").requires()
    assert ada.names == ["a_list", "a_pay", "a_read", "a_send", "hub_status"]
    profile = {"allow": ["a_read", "a_wipe", "a_pay", "a_send"], "deny": ["a_send"], "raed_only": True}
    write_config(tmp_path, mcpServers={"a": entry | {"deny": ["pay"]}}, profiles={"p": profile})
    until(lambda: "less the rights that it takes away" in str(hub.status(wait=20)["problems"]))
    assert (ada.names, bob.names) == (["a_read", "hub_status"], [])


def test_a_login_as_curl_takes_it_is_a_secret_and_a_containers_user_is_none():
    assert list(secrets_in("ada:madeup-login", "-u")) == list(secrets_in("--user=ada:madeup-login")) == ["madeup-login"]
    assert not [secret for user in ("1000:1000", "www-data:www-data", "ada") for secret in secrets_in(user, "-u")]
