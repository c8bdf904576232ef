"""Issuers that depart from the specification, servers that answer strangers, and what becomes of a sign-in."""

import os
import re
import subprocess

import httpx2
import pytest

from requisite_hub._runtime import portal
from tests.access.test_oauth import log_in, visit
from tests.support.hubs import HUB, cli, http_hub, running, write_config
from tests.support.raw import RawHttp, raw_host

pytestmark = pytest.mark.slow


def try_login(config):
    command = [*HUB, "login", "api", "--config", config]
    with running(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=os.environ | {"BROWSER": "true"}
    ) as login:
        said = ""
        for line in login.stderr:
            said += line
            if "Open this URL" in line:
                httpx2.get(re.search(r"http://\S+", line)[0], follow_redirects=True)
        return said, login.wait()


def test_at_an_issuer_like_entra_id_each_refusal_names_the_key_that_leads_on(tmp_path, issuer):
    """It takes no registration, names no PKCE method, has `{tenantid}` in its name, and refuses `resource`."""
    get = issuer.get

    def like_entra(path, query, headers):
        status, body, *more = get(path, query, headers)
        if "token_endpoint" in body:
            body = {key: value for key, value in body.items() if not key.startswith(("registration", "code_challenge"))}
            body["issuer"] += "/{tenantid}/v2.0"
        if "resource" in query:
            more = [{"location": re.sub(r"code=\w+", "error=invalid_target", more[0]["location"])}]
        return status, body, *more

    issuer.get = like_entra
    oauth = {}
    steps = [
        {"skip_issuer_metadata_validation": True},
        {"client_id": "hub", "issuer": issuer.url, "redirect_uri": "http://localhost:0/callback"},
        {"assume_pkce_support": True},
        {"resource": False},
    ]
    for step in [*steps, {}]:
        said, code = try_login(write_config(tmp_path, mcpServers={"api": {"url": f"{issuer.url}/mcp", "oauth": oauth}}))
        assert bool(code) == bool(step) and "ServerSettings" not in said, said
        assert all(f"oauth.{key}" in said for key in step), said
        oauth |= step


def test_cognitos_refusal_of_a_resource_names_the_key_that_leads_on(tmp_path, issuer):
    get = issuer.get
    refusal = "error=invalid_request&error_description=custom+scopes+requested+for+resource-binding"

    def like_cognito(path, query, headers):
        status, body, *more = get(path, query, headers)
        if "resource" in query:
            more = [{"location": re.sub(r"code=\w+", refusal, more[0]["location"])}]
        return status, body, *more

    issuer.get = like_cognito
    said, code = try_login(write_config(tmp_path, mcpServers={"api": {"url": f"{issuer.url}/mcp"}}))
    assert code == 1 and "oauth.resource" in said


def test_a_token_that_is_refused_with_403_is_refreshed(tmp_path, issuer):
    config = write_config(tmp_path, mcpServers={"api": {"url": f"{issuer.url}/mcp"}})
    log_in(config)
    mcp = issuer.mcp

    def like_a_gateway(message, headers):
        answer = mcp(message, headers)
        return (403, {}, {"www-authenticate": 'Bearer error="invalid_token"'}) if answer[0] == 401 else answer

    issuer.mcp = like_a_gateway
    issuer.access_tokens.clear()
    assert cli("call", "api_whoami", "--config", config).stdout.strip() == "ada"


@pytest.mark.parametrize("copied", [lambda address: f'"{address}"', lambda address: address.removeprefix("http://")])
def test_an_address_may_be_pasted_in_quotes_or_without_its_scheme(tmp_path, issuer, copied):
    config = write_config(tmp_path, mcpServers={"api": {"url": f"{issuer.url}/mcp"}})
    command = [*HUB, "login", "api", "--paste", "--config", config]
    with running(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as login:
        start = re.search(r"http://\S+", next(line for line in login.stderr if "Open this URL" in line))[0]
        print(copied(httpx2.get(start).headers["location"]), file=login.stdin, flush=True)
        assert login.wait(30) == 0


def test_a_sign_in_that_is_revoked_under_a_running_hub_shows_in_its_status_until_the_next(tmp_path, issuer):
    config = write_config(tmp_path, mcpServers={"api": {"url": f"{issuer.url}/mcp"}})
    log_in(config)
    with raw_host(config) as client:
        assert client.text("api_whoami") == "ada"
        issuer.access_tokens.clear()
        issuer.refresh_tokens.clear()
        assert "login api" in client.text("api_whoami") and "login api" in client.text("hub_status")
        log_in(config)
        assert "login api" not in client.text("hub_status")


def test_a_server_that_also_answers_strangers_gets_the_token_once_somebody_has_signed_in(tmp_path, issuer):
    mcp = issuer.mcp
    issuer.access_tokens["anonymous"] = "a stranger", float("inf")
    issuer.mcp = lambda message, headers: mcp(message, {"authorization": headers.get("authorization", "anonymous")})
    config = write_config(tmp_path, mcpServers={"api": {"url": f"{issuer.url}/mcp"}})
    with raw_host(config) as client:
        assert client.text("api_whoami") == "a stranger"
        log_in(config)
        assert client.text("api_whoami") == cli("call", "api_whoami", "--config", config).stdout.strip() == "ada"
        cli("logout", "api", "--config", config)
        assert client.text("api_whoami") == "a stranger"


def team(issuer, **more):
    servers = {"api": {"url": f"{issuer.url}/mcp", "oauth": "per_caller"}}
    tokens = {f"user{number}": {"token": f"token-of-{number}"} for number in range(2)}
    return {"mcpServers": servers, "auth": {"tokens": tokens}, "name": "team", "secret": "made-up-" * 5, **more}


def client_of(hub, number):
    return RawHttp(hub.url, new=True, headers={"authorization": f"Bearer token-of-{number}"})


def sign_in(hub, number):
    assert visit(re.search(r"http://\S+", client_of(hub, number).text("api_sign_in"))[0], f"user{number}") == 200


@pytest.mark.parametrize("is_configured", [True, False])
def test_erasing_a_caller_deletes_their_sign_in_alone(tmp_path, issuer, make_hub, is_configured):
    with http_hub(write_config(tmp_path, "served.json", **team(issuer))) as hub:
        for number in range(2):
            sign_in(hub, number)
            assert client_of(hub, number).text("api_whoami") == f"user{number}"
        eraser = make_hub(**team(issuer) if is_configured else team(issuer, mcpServers={}))
        portal.run(eraser.engine.pool.erase("user0"))
        assert "needs a sign-in" in client_of(hub, 0).text("api_whoami")
        assert client_of(hub, 1).text("api_whoami") == "user1"


def test_with_a_postgres_store_a_sign_in_holds_on_every_replica_and_an_earlier_one_moves_there(
    tmp_path, issuer, postgres
):
    with http_hub(write_config(tmp_path, **team(issuer))) as alone:
        sign_in(alone, 0)
    config = write_config(tmp_path, **team(issuer, store=postgres))
    elsewhere = os.environ | {"REQUISITE_HUB_HOME": str(tmp_path / "another machine")}
    with http_hub(config) as one, http_hub(config, env=elsewhere) as two:
        sign_in(one, 1)
        for _ in range(2):
            seen = [client_of(hub, number).text("api_whoami") for hub in (one, two) for number in range(2)]
            assert seen == ["user0", "user1"] * 2
            issuer.access_tokens.clear()
    assert issuer.grants.count("refresh_token") == 2
