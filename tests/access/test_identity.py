"""Who gets in, and how callers are kept apart."""

import datetime
import json
import time

import httpx2
import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi import FastAPI
from fastapi.testclient import TestClient

from requisite_hub import Caller, ConfigError, ToolContext
from tests.support.hubs import cli, http_hub, server, until, write_config
from tests.support.mounted import mounted
from tests.support.raw import RawHttp


def bearer(url, token, new=True):
    return RawHttp(url, new, headers={"authorization": f"Bearer {token}"})


def status_of(url, token):
    client = bearer(url, token)
    return client.send(client.message("tools/list")).status_code


def test_tokens_admit_their_owners_with_their_profiles_until_they_are_withdrawn(tmp_path):
    (tmp_path / ".env").write_text("ADA=ada-token\nBLANK=\n")
    tokens = {"ada": {"token": "${ADA}"}, "bob": {"token": "bob-token", "profile": "p"}, "eve": {"token": "${BLANK}"}}
    rest = {"mcpServers": {"a": server()}, "profiles": {"p": {"allow": ["a_echo"]}}}
    with http_hub(write_config(tmp_path, auth={"tokens": tokens}, **rest)) as hub:
        assert [status_of(hub.url, token) for token in ("ada-token", "wrong", "${BLANK}", "${ADA}")] == [
            200,
            401,
            401,
            401,
        ]
        assert httpx2.post(hub.url, json={}).headers["www-authenticate"] == "Bearer"
        assert list(bearer(hub.url, "bob-token").tools()) == ["a_echo", "hub_status"]

        ada, bob = bearer(hub.url, "ada-token", new=False).greet(), bearer(hub.url, "bob-token", new=False)
        bob.headers["mcp-session-id"] = ada.headers["mcp-session-id"]
        assert bob.send(bob.message("ping")).status_code == 404

        write_config(tmp_path, **rest)  # Losing the whole section must not open the door.
        until(lambda: status_of(hub.url, "ada-token") == 401)
        assert httpx2.post(hub.url, json={}).status_code == 401


@pytest.mark.parametrize("auth", [None, {}, {"tokens": None}])
def test_an_auth_section_left_empty_admits_nobody(tmp_path, auth):
    with http_hub(write_config(tmp_path, auth=auth)) as hub:
        assert status_of(hub.url, "anything") == 401


@pytest.mark.slow
def test_oidc_checks_issuer_audience_expiry_and_signature_and_follows_a_key_rotation(tmp_path, issuer):
    oidc = {"issuer": issuer.url, "audience": "hub", "profiles": {"staff": "p"}}
    auth = {"oidc": oidc, "tokens": {"ci": {"token": "ci-token"}}}
    with http_hub(write_config(tmp_path, auth=auth, profiles={"p": {"allow": []}}, mcpServers={"a": server()})) as hub:
        good = {"sub": "ada", "groups": ["other", "staff"]}
        assert list(bearer(hub.url, issuer.jwt(**good)).tools()) == ["hub_status"]
        for wrong in ({"iss": "http://other"}, {"aud": "other"}, {"exp": time.time() - 1}):
            assert status_of(hub.url, issuer.jwt(**good | wrong)) == 401
        claims = jwt.decode(issuer.jwt(**good), options={"verify_signature": False})
        for key, algorithm in ((None, "none"), ("s" * 32, "HS256"), (ec.generate_private_key(ec.SECP256R1()), "ES256")):
            assert status_of(hub.url, jwt.encode(claims, key, algorithm, {"kid": issuer.key_id})) == 401
        for unmatched in ({"groups": ["other"]}, {"groups": "staffing"}, {"sub": "ci"}):
            assert status_of(hub.url, issuer.jwt(**good | unmatched)) == 403

        earlier = issuer.jwt(**good)
        issuer.rotate()
        until(lambda: status_of(hub.url, issuer.jwt(**good)) == 200)
        assert status_of(hub.url, earlier) == 401

        where = httpx2.post(hub.url, json={}).headers["www-authenticate"].split('"')[1]
        metadata = httpx2.get(where).json()
        assert (metadata["resource"], metadata["authorization_servers"]) == (hub.url, [issuer.url])


def test_an_application_identifies_its_own_users(make_hub):
    hub = make_hub(mcpServers={"a": server()}, profiles={"none": {"allow": ["me"]}})

    @hub.add
    def me(context: ToolContext) -> str:
        return context.caller.id

    async def current_user(request):
        user = request.headers.get("x-user")
        return Caller("guest", "none") if user == "guest" else user

    app = FastAPI(lifespan=hub.lifespan)
    app.mount("/hub", hub.asgi(identify=current_user))
    with TestClient(app) as web:
        ada, guest, nobody = (
            RawHttp("/hub/mcp", True, headers=h) for h in ({"x-user": "ada"}, {"x-user": "guest"}, {})
        )
        ada.post = guest.post = nobody.post = web.post
        assert (ada.text("me"), guest.text("me"), list(guest.tools())) == ("ada", "guest", ["hub_status", "me"])
        assert nobody.send(nobody.message("tools/list")).status_code == 401


def test_each_caller_has_a_process_and_credentials_of_their_own_unless_the_server_is_shared(make_hub):
    env = {"KEY": "${caller.secrets.KEY}", "WHO": "${caller.id}", "DIR": "${caller.dir}"}
    servers = {"own": server(), "shared": server(settings={"isolation": "none"}), "mine": server(settings={"env": env})}
    hub = make_hub(mcpServers=servers)
    ada, bob = (hub.as_caller(name, secrets={"KEY": f"{name}-key"}).requires(*servers) for name in ("ada", "../bob"))
    assert [tools.call("own_count").text for tools in (ada, bob, ada)] == ["1", "1", "2"]
    assert [tools.call("shared_count").text for tools in (ada, bob, ada)] == ["1", "2", "3"]
    seen = [json.loads(tools.call("mine_process").text)["env"] for tools in (ada, bob)]
    assert [(env["WHO"], env["KEY"]) for env in seen] == [("ada", "ada-key"), ("../bob", "../bob-key")]
    assert seen[0]["DIR"] != seen[1]["DIR"] and ".." not in seen[1]["DIR"]

    ada.call("own_grow", name="private")
    until(lambda: "own_private" in ada)
    assert "own_private" not in bob
    with pytest.raises(ConfigError, match="no profile 'typo'"):
        hub.as_caller("ada", profile="typo")


def test_a_call_with_a_callers_credentials_never_fails_over_to_shared_ones(make_hub):
    servers = {"mine": server("mine", settings={"env": {"KEY": "${caller.secrets.KEY}"}}), "shared": server("shared")}
    hub = make_hub(mcpServers=servers, capabilities={"it": {"sources": ["mine.echo", "shared.echo"]}})
    ada = hub.as_caller("ada", secrets={"KEY": "ada-key"}).requires("it")
    assert ada.call("it").source == "mine.echo"
    assert "shared.echo: it uses shared credentials" in ada.call("it", then="die", at="mine").text
    assert hub.as_caller("bob").requires("it").call("it").source == "shared.echo"


def test_processes_are_capped_by_stopping_the_one_idle_longest(make_hub):
    hub = make_hub(mcpServers={"a": server()}, limits={"connections": 2})
    callers = {name: hub.as_caller(name).requires("a") for name in "xyz"}
    assert [callers[name].call("a_count").text for name in "xyyzyx"] == ["1", "1", "2", "1", "3", "1"]


def test_tls(tmp_path):
    key, name = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")]),
    )
    now = datetime.datetime.now(datetime.UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(1)).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    (tmp_path / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    config = write_config(tmp_path)
    with http_hub(config, "--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem") as hub:
        assert hub.url.startswith("https://") and "hub_status" in RawHttp(hub.url).greet().tools()
    assert "PEM files" in cli("serve", "--http", "--config", config, "--tls-cert", tmp_path / "key.pem").stderr


def test_secrets_stay_out_of_errors_status_logs_and_saved_files(tmp_path, home):
    (tmp_path / ".env").write_text("PLAIN=from-the-env-file\nAPI_TOKEN=from-a-token-variable\n")
    talker = server(
        tools={"t": {"description": "Uses ${API_TOKEN}"}},
        settings={"env": {"X": "${PLAIN}", "DB_PASSWORD": "written-in-place"}},
    )
    dies = {"command": "sh", "args": ["-c", 'echo "bad key $1" >&2; exit 1', "--api-key", "given-as-a-flag"]}
    servers = {
        "talker": talker,
        "dies": dies,
        "far": {"url": "http://user:in-the-address@127.0.0.1:9/mcp?key=${API_TOKEN}"},
    }
    secrets = ["from-a-token-variable", "written-in-place", "given-as-a-flag", "in-the-address"]
    with http_hub(write_config(tmp_path, mcpServers=servers, audit=True)) as hub:
        client = RawHttp(hub.url, new=True)
        client.call("talker_shout", text=" ".join(secrets[:3]))
        until(lambda: client.text("hub_status").count("down") == 2)
        said = json.dumps([client.call(name) for name in ("hub_status", "dies_x", "far_x")])
    said += hub.log.read_text() + "".join(path.read_text("latin-1") for path in home.rglob("*") if path.is_file())
    assert "bad key ***" in said and not [secret for secret in secrets if secret in said]


def test_a_secret_is_hidden_however_it_is_quoted_and_an_ordinary_word_breaks_nothing(make_hub, tmp_path):
    key = 'first line of the key\nsecond "line" of it'
    hub = make_hub(mcpServers={"a": server(settings={"env": {"PRIVATE_KEY": key, "AUTH_MODE": "servers"}})})
    tools = hub.requires("a", "hub_status")
    tools.call("a_shout", text=f"{key}\n{json.dumps(key)}\nend")
    log = until(lambda: (text := "\n".join(hub.engine.pool.servers["a"].log.tail(20))).endswith("end") and text)
    assert "line" not in log and "a" in tools.call("hub_status").structured["servers"]


def test_a_callers_name_cannot_steer_a_servers_address(make_hub, issuer):
    paths = []
    issuer.post = lambda path, body, headers: paths.append(path) or (500, {})
    hub = make_hub(mcpServers={"r": {"url": issuer.url + "/users/${caller.id}/mcp"}})
    hub.as_caller("bob/mcp#x").status(10)
    assert "/users/bob%2Fmcp%23x/mcp" in paths


def test_sealed_state_and_task_ids_are_no_use_to_another_caller(tmp_path):
    shared = {"era": "new", "settings": {"isolation": "none"}}
    servers = {"a": server(asks=True, **shared), "t": server(tasks=True, **shared)}
    auth = {"tokens": {name: {"token": f"{name}-token"} for name in ("ada", "bob")}}
    with http_hub(write_config(tmp_path, mcpServers=servers, auth=auth)) as hub:
        ada, bob = bearer(hub.url, "ada-token"), bearer(hub.url, "bob-token")
        ada.capabilities = bob.capabilities = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
        retry = {"name": "a_change", "requestState": ada.call("a_change")["requestState"]}
        for method, params in (("tools/call", retry), ("tasks/get", {"taskId": ada.call("t_job")["taskId"]})):
            assert "error" in bob.request(method, **params) and "result" in ada.request(method, **params)


def test_an_applications_user_cannot_be_the_hubs_own(make_hub):
    with mounted(make_hub(), identify=lambda request: "local") as web:
        assert web.post("/mcp", json={}).status_code == 403
