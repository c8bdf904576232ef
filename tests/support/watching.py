"""What the tests of the audit log, the metrics and the dashboard share."""

import json
import re
import urllib.error
import urllib.request
from types import SimpleNamespace

from tests.support.hubs import until
from tests.support.raw import RawHttp

TOKENS = {name: f"{name}-token-0123456789abcdef" for name in ("ada", "bob", "root")}
TEAM = {
    "profiles": {"reader": {"allow": ["a_echo", "a_change"], "approve": ["a_change"]}, "boss": {"admin": True}},
    "auth": {
        "tokens": {
            name: {"token": token, "profile": "boss" if name == "root" else "reader"} for name, token in TOKENS.items()
        }
    },
}


def bearer(name):
    return {"Authorization": f"Bearer {TOKENS[name]}"} if name else {}


def client(hub, name=None):
    return RawHttp(hub.url, new=True, headers=bearer(name))


def base(hub):
    return hub.url.removesuffix("/mcp")


def secret_of(hub):
    return until(lambda: re.search(r"for approving calls, is (\S+)", hub.log.read_text()))[1]


def fetch(url, body=None, headers=None, method=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(url, data, headers or {}, method=method)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        text = response.read().decode()
    value = json.loads(text) if text and "json" in response.headers.get("content-type", "") else None
    return SimpleNamespace(status=response.status, text=text, json=value, headers=response.headers)


def api(hub, path, body=None, *, as_=None, secret=None, headers=None):
    """A request as the dashboard makes it."""
    sent = {"X-Requisite-Hub": "test", **bearer(as_), **({"X-Requisite-Hub-Secret": secret} if secret else {})}
    return fetch(f"{base(hub)}/api/{path}", body, sent | (headers or {}))


def records(path, kind=None):
    lines = path.read_text().splitlines() if path.exists() else []
    return [record for record in map(json.loads, lines) if kind in (None, record["event"])]
