"""A per-caller sign-in is finished only by the caller who began it."""

import html
import re
import secrets

import httpx2
import pytest

from tests.support.hubs import http_hub, write_config
from tests.support.raw import RawHttp


@pytest.fixture
def hub(tmp_path, issuer, monkeypatch):
    grant = issuer.token

    def token(form, headers):
        """For the hub's own client, an access token is a JWT."""
        status, body = grant(form, headers)
        if form.get("client_id") == "hub-pages" and status == 200:
            body["access_token"] = issuer.jwt(
                sub=issuer.access_tokens[body["access_token"]][0], jti=secrets.token_hex()
            )
        return status, body

    monkeypatch.setattr(issuer, "token", token)
    oidc = {"issuer": issuer.url, "audience": "hub", "profiles": {"*": "p"}, "client_id": "hub-pages"}
    config = write_config(
        tmp_path,
        mcpServers={"api": {"url": f"{issuer.url}/mcp", "oauth": "per_caller"}},
        profiles={"p": {}},
        auth={"tokens": {name: {"token": f"token-of-{name}"} for name in ("ada", "bob")}, "oidc": oidc},
    )
    with http_hub(config) as running:
        yield running


def begin(hub, token):
    host = RawHttp(hub.url, new=True, headers={"authorization": f"Bearer {token}"})
    return host, re.search(r"http://\S+", host.text("api_sign_in"))[0]


def browser_of(user):
    return httpx2.Client(headers={"x-user": user}, follow_redirects=True)


@pytest.mark.slow
def test_a_link_that_is_passed_on_is_no_use(hub, issuer):
    ada, link = begin(hub, "token-of-ada")
    with browser_of("bob") as browser:
        assert "type=password" in browser.get(link).text
        assert "type=password" in browser.get(f"{link}&go={next(iter(browser.cookies.values()))}").text
        assert [browser.post(link, data={"token": token}).status_code for token in ("token-of-bob", "")] == [403, 401]
    assert "api_whoami" not in ada.tools()
    with browser_of("ada") as browser:
        assert "You are signed in" in browser.post(link, data={"token": "token-of-ada"}).text
    assert ada.text("api_whoami") == "ada"

    carol, link = begin(hub, issuer.jwt(sub="carol"))
    for user, status in (("bob", 403), ("carol", 200)):
        with browser_of(user) as browser:
            onward = html.unescape(re.search(r'href="(.*?)"', browser.get(link).text)[1])
            assert browser.get(onward).status_code == status
    assert carol.text("api_whoami") == "carol"
