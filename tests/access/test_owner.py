"""Without `auth`, an HTTP hub serves only the user who runs it."""

import json
import os
import socket
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient

from requisite_hub import Hub
from requisite_hub.serving import owner
from tests.support.hubs import http_hub, write_config
from tests.support.raw import RawHttp

AS_NOBODY = """
import encodings.idna, http.client, json, os, sys
os.setuid(65534)
url, path, body, headers = json.loads(sys.argv[1])
link = http.client.HTTPConnection(url.split("/")[2])
link.request("POST" if body else "GET", path, body, headers)
print(link.getresponse().status)
"""


def status_for_another_user(url, path):
    client = RawHttp(url, new=True)
    message = client.message("tools/list")
    request = [url, path, json.dumps(message) if path == "/mcp" else None, client.headers_for(message)]
    request[3]["x-requisite-hub"] = "1"
    return int(subprocess.check_output([sys.executable, "-c", AS_NOBODY, json.dumps(request)]))


def status(url, **headers):
    client = RawHttp(url, new=True, headers={name.replace("_", "-"): value for name, value in headers.items()})
    return client.send(client.message("tools/list")).status_code


@pytest.mark.parametrize(("config", "expected"), [({}, 401), ({"auth": "none"}, 200)])
def test_a_forwarded_request_is_not_the_owners(tmp_path, config, expected):
    with http_hub(write_config(tmp_path, **config)) as hub:
        assert status(hub.url) == status(hub.url, authorization="Bearer meant-for-another") == 200
        assert status(hub.url, x_forwarded_for="203.0.113.9") == status(hub.url, forwarded="for=x") == expected
        assert "bearer token" not in hub.log.read_text()


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can be a second user")
@pytest.mark.parametrize(("config", "expected"), [({}, 401), ({"auth": "none"}, 200)])
def test_another_account_is_turned_away(tmp_path, config, expected):
    with http_hub(write_config(tmp_path, **config)) as hub:
        assert [status_for_another_user(hub.url, path) for path in ("/mcp", "/metrics")] == [expected] * 2
        assert status_for_another_user(hub.url, "/healthz") == 200


def test_systems_without_netlink_look_among_the_users_processes():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address) as connection:
            ours = connection.getsockname()
            assert owner._is_among_own_processes(ours, address)
        assert not owner._is_among_own_processes(ours, address)


def test_a_mounted_hub_refuses_forwarded_requests_unless_it_is_told_of_its_host():
    client = RawHttp("", new=True)
    message = client.message("tools/list")
    headers = client.headers_for(message) | {"x-forwarded-for": "203.0.113.9"}
    for options, expected in (({}, 401), ({"allowed_hosts": ["localhost"]}, 200)):
        with Hub() as hub:
            web = TestClient(hub.asgi(**options), "http://localhost")
            assert web.post("/mcp", json=message, headers=headers).status_code == expected
