"""`install` tries each server, and leaves in its host one that does not work."""

from http.server import BaseHTTPRequestHandler

import pytest

from requisite_hub.config.hosts import HOSTS
from tests.support.host_files import command, hub_config, program, save, servers_of
from tests.support.loopback import serving


@pytest.fixture(autouse=True)
def programs(user_home):
    for name in ("gh", "notes", "later", "db", "a", "o"):
        program(name)


def test_a_server_that_does_not_work_behind_the_hub_stays():
    servers = {"gone": {"command": "no-such-command"}, "unset": {"command": "a", "args": ["${NOT_SET}"]}}
    save(HOSTS["claude-code"].file(), {"mcpServers": servers | {"notes": {"command": "notes"}}})
    output = command("install", "claude-code", "--yes")
    assert all(words in output for words in ("no command 'no-such-command'", "NOT_SET", "'notes' moves"))
    assert list(servers_of("claude-code")) == ["gone", "unset", "hub"]
    assert list(hub_config().settings.servers) == ["notes"]


def test_a_server_that_wants_a_sign_in_stays_until_the_hub_has_one():
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response(401)
            self.send_header("www-authenticate", "Bearer")
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with serving(Refusing) as remote:
        save(HOSTS["vscode"].file(), {"servers": {"github": {"type": "http", "url": f"{remote.url}/mcp"}}})
        assert "requisite-hub login github" in command("install", "vscode", "--yes")
        assert list(servers_of("vscode")) == ["github", "hub"]
        assert "needs you to sign in" in command("add", "github", "--url", f"{remote.url}/mcp", "--for", "vscode")
