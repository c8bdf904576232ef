"""The hub as an OAuth client of remote servers."""

import asyncio
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

from tests.support.hubs import HUB, NEW, OLD, http_hub, running, text_of, until, write_config
from tests.support.raw import RawHttp, raw_host

pytestmark = pytest.mark.slow


def log_in(config):
    """Run `login`, and be the person at the browser."""
    command, env = [*HUB, "login", "api", "--config", config], os.environ | {"BROWSER": "true"}
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env) as login:
        said = login.stderr.readline()
        assert "http://" in said, said
        httpx2.get(re.search(r"http://\S+", said)[0], headers={"x-user": "ada"}, follow_redirects=True)
        assert (login.stdout.read(), login.wait()) == ("Signed in to api, which has 1 tools.\n", 0)


def test_login_reaches_a_running_hub_and_its_tokens_are_private_and_encrypted(tmp_path, issuer, home):
    config = write_config(tmp_path, mcpServers={"api": {"url": f"{issuer.url}/mcp"}})
    with raw_host(config) as client:
        until(lambda: "requisite-hub login api" in client.text("hub_status"))
        log_in(config)
        assert client.text("api_whoami") == "ada"
    saved = [path for path in home.rglob("*") if path.is_file()]
    assert not [path for path in saved if path.stat().st_mode & 0o077]
    assert not [path for path in saved for token in issuer.refresh_tokens if token.encode() in path.read_bytes()]


def test_ten_calls_in_two_processes_cause_one_refresh_at_expiry_or_after_a_revocation(tmp_path, issuer):
    config = write_config(tmp_path, mcpServers={"api": {"url": f"{issuer.url}/mcp"}})
    log_in(config)
    with http_hub(config) as one, http_hub(config) as two, ThreadPoolExecutor(10) as threads:

        def refreshes_for_ten_calls():
            issuer.grants.clear()
            assert set(threads.map(lambda hub: RawHttp(hub.url, new=True).text("api_whoami"), [one, two] * 5)) == {
                "ada"
            }
            return issuer.grants.count("refresh_token")

        assert refreshes_for_ten_calls() == 0
        issuer.access_tokens.clear()
        issuer.lifetime = 4
        assert refreshes_for_ten_calls() == 1
        issuer.lifetime = 3600
        until(lambda: all(ends < time.time() for _, ends in issuer.access_tokens.values()))
        assert refreshes_for_ten_calls() == 1


def test_client_credentials_and_a_callers_token_never_reaching_the_server(tmp_path, issuer):
    oauth = {"grant": "client_credentials", "issuer": issuer.url, "client_id": "robot", "client_secret": "robot-secret"}
    servers = {
        "api": {"url": f"{issuer.url}/mcp", "oauth": oauth},
        "bare": {"url": f"{issuer.url}/mcp", "oauth": False},
    }
    with http_hub(write_config(tmp_path, mcpServers=servers, auth={"tokens": {"ada": {"token": "ada-token"}}})) as hub:
        client = RawHttp(hub.url, new=True, headers={"authorization": "Bearer ada-token"})
        assert client.text("api_whoami") == "robot"
        assert "could not start" in client.text("bare_whoami")
    assert not [header for header in issuer.seen if "ada-token" in header]


def visit(url, user, *, same_browser=True):
    with httpx2.Client(headers={"x-user": user}) as browser:
        page = browser.get(url)
        assert f"only if you are {user}" in page.text
        onward = browser.post(url, data={"token": f"token-of-{user.removeprefix('user')}"})
        assert onward.is_redirect, onward.text
        if not same_browser:
            browser.cookies.clear()
        return browser.get(onward.headers["location"], follow_redirects=True).status_code


@pytest.fixture
def team_hub(tmp_path, issuer):
    tokens = {f"user{number}": {"token": f"token-of-{number}"} for number in range(30)}
    servers = {"api": {"url": f"{issuer.url}/mcp", "oauth": "per_caller"}}
    with http_hub(write_config(tmp_path, mcpServers=servers, auth={"tokens": tokens})) as hub:
        yield hub


@pytest.mark.anyio
async def test_thirty_callers_each_sign_in_and_are_seen_as_themselves(team_hub):
    async def one(number):
        async def elicit(context, params):
            assert await asyncio.to_thread(visit, params.url, f"user{number}") == 200
            return ElicitResult(action="accept")

        async with httpx2.AsyncClient(headers={"authorization": f"Bearer token-of-{number}"}, timeout=60) as http:
            transport = streamable_http_client(team_hub.url, http_client=http)
            async with Client(transport, mode=(OLD, NEW)[number % 2], elicitation_callback=elicit) as client:
                assert "Signed in" in text_of(await client.call_tool("api_sign_in"))
                assert [tool.name for tool in (await client.list_tools()).tools] == ["api_whoami", "hub_status"]
                return text_of(await client.call_tool("api_whoami"))

    assert await asyncio.gather(*map(one, range(30))) == [f"user{number}" for number in range(30)]


def test_a_host_without_elicitation_gets_the_link_which_works_only_in_the_browser_that_saw_whose_it_is(team_hub):
    client = RawHttp(team_hub.url, new=True, headers={"authorization": "Bearer token-of-0"})
    link = re.search(r"http://\S+", client.text("api_sign_in"))[0]
    assert visit(link, "user0", same_browser=False) == 400
    assert "api_whoami" not in client.tools()
    assert visit(link, "user0") == 200
    assert client.text("api_whoami") == "user0"
