"""Signing in at an issuer that is not ours: npm's `oidc-provider`."""

import html
import os
import re
import subprocess

import httpx2
import pytest

from tests.support.hubs import HERE, HUB, cli, running, write_config
from tests.support.node import node_program, npm
from tests.support.raw import raw_host

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
SCREENS = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME")


@pytest.fixture(scope="module")
def provider():
    package = npm("issuer", ["oidc-provider@9.16.1"]) / "oidc-provider"
    command = [node_program("node"), HERE / "oidc_provider.mjs", package]
    with running(command, stdout=subprocess.PIPE, text=True) as process:
        yield next(line for line in process.stdout if line.startswith("http")).strip()


@pytest.fixture
def config(tmp_path, provider):
    return write_config(tmp_path, mcpServers={"api": {"url": f"{provider}/mcp"}})


def go_through_the_pages(url, **typed):
    """Submits the issuer's forms. Returns the address elsewhere that it sends the browser to, if it does."""
    with httpx2.Client(trust_env=False) as browser:
        page = browser.get(url)
        while True:
            if page.is_redirect:
                if page.next_request.url.port != page.url.port:
                    return str(page.next_request.url)
                page = browser.send(page.next_request)
            elif form := re.search(r'<form[^>]* action="(.*?)"', page.text):
                hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', page.text))
                page = browser.post(page.url.join(html.unescape(form[1])), data=typed | hidden)
            else:
                assert page.is_success, page.text
                return None


def log_in(config, user, *options, screen=True):
    env = {name: value for name, value in os.environ.items() if name not in SCREENS}
    env |= {"BROWSER": "true"} if screen else {"SSH_CONNECTION": "made-up"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with running([*HUB, "login", "api", "--config", config, *options], text=True, env=env, **pipes) as login:
        said = next(line for line in login.stderr if "http://" in line)
        code = said.partition("the code ")[2].strip()
        ended_at = go_through_the_pages(re.search(r"http://\S+", said)[0], login=user, password="any", user_code=code)
        if "--paste" in options:
            print("Not an address", ended_at, sep="\n", file=login.stdin, flush=True)
        elif ended_at:
            httpx2.get(ended_at, trust_env=False)
        assert (login.stdout.read(), login.wait()) == ("Signed in to api, which has 2 tools.\n", 0), login.stderr.read()
    return said


def test_a_sign_in_always_has_a_way_forward(config, provider):
    with raw_host(config) as client:
        assert "requisite-hub login api" in client.text("api_whoami")
        log_in(config, "ada")
        assert client.text("api_whoami") == "ada"

        assert "with the scope write" in client.text("api_save")
        log_in(config, "ada")
        assert client.text("api_save") == "ada"

        httpx2.get(f"{provider}/revoke/token")
        assert client.text("api_whoami") == "ada"
        httpx2.get(f"{provider}/revoke/token")
        assert cli("call", "api_whoami", "--config", config).stdout.strip() == "ada"

        httpx2.get(f"{provider}/revoke/everything")
        assert "requisite-hub login api" in client.text("api_whoami")
        log_in(config, "bob")
        assert client.text("api_whoami") == "bob"

        assert "has revoked" in cli("logout", "api", "--config", config).stdout
        assert "requisite-hub login api" in client.text("api_whoami")
    assert "no sign-in" in cli("logout", "api", "--config", config).stdout


def test_with_no_browser_a_code_is_entered_elsewhere_and_its_token_is_refreshed(config, provider):
    assert "enter the code" in log_in(config, "cy", screen=False)
    httpx2.get(f"{provider}/revoke/token")
    assert cli("call", "api_whoami", "--config", config).stdout.strip() == "cy"


def test_the_address_that_a_browser_elsewhere_ended_at_can_be_pasted(config):
    log_in(config, "di", "--paste", screen=False)
    assert cli("call", "api_whoami", "--config", config).stdout.strip() == "di"


def test_client_credentials(make_hub, provider):
    oauth = {"grant": "client_credentials", "issuer": provider, "client_id": "robot", "client_secret": "made-up-secret"}
    hub = make_hub(mcpServers={"api": {"url": f"{provider}/mcp", "oauth": oauth | {"scopes": ["read"]}}})
    tools = hub.requires("api")
    assert tools.call("api_whoami").text == "robot"
    assert "oauth.scopes" in tools.call("api_save").text
