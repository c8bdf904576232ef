"""Two replicas behind nginx, with Postgres, as docs/team.md sets them up."""

import contextlib
import itertools
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from tests.support.hubs import (
    free_port,
    full_server,
    http_hub,
    journal,
    listening,
    remote_server,
    running,
    server,
    until,
    write_config,
)
from tests.support.raw import RawHttp
from tests.support.services import needs

pytestmark = pytest.mark.slow

YES = {"action": "accept", "content": {}}
NGINX = Path(__file__).parents[2] / "deploy" / "nginx.conf"
FORM = {
    "method": "elicitation/create",
    "params": {"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}},
}


@pytest.fixture
def remote():
    with remote_server("asks") as url:
        yield url


@pytest.fixture
def cluster(tmp_path, postgres, remote):
    nginx = needs(shutil.which("nginx"), "needs nginx on PATH")
    front, ports = free_port(), [free_port(), free_port()]
    text = NGINX.read_text().replace("listen 8000", f"listen 127.0.0.1:{front}")
    for number, port in enumerate(ports, 1):
        text = text.replace(f"hub{number}:8000", f"127.0.0.1:{port}")
    paths = "".join(f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        re.sub(r"^http \{", f"http {{ access_log off; {paths}", text, flags=re.MULTILINE)
    )
    config = write_config(
        tmp_path,
        store=postgres,
        secret="shared by the replicas",
        auth={"tokens": {"ada": {"token": "ada-token", "profile": "careful"}}, "url": f"http://127.0.0.1:{front}/mcp"},
        profiles={"careful": {"approve": ["a_change"]}},
        mcpServers={
            "a": server(settings={"isolation": "none"}),
            "asks": {"url": remote},
            "old": full_server("old", "old"),
        },
    )
    stacks = [contextlib.ExitStack() for _ in ports]

    def restart(number):
        stacks[number].close()
        hub = stacks[number].enter_context(http_hub(config, "--port", ports[number], "--trusted-proxy", "127.0.0.1"))
        until(lambda: client(url=hub.url).text("hub_status").count("ready") == 3, 60)

    def client(new=True, url=f"http://127.0.0.1:{front}/mcp", **options):
        return RawHttp(url, new, headers={"authorization": "Bearer ada-token"}, **options)

    options = f"daemon off; master_process off; pid {tmp_path}/nginx.pid;"
    with (
        stacks[0],
        stacks[1],
        running([nginx, "-e", tmp_path / "nginx.log", "-c", tmp_path / "nginx.conf", "-g", options]),
    ):
        restart(0), restart(1)
        until(lambda: listening(front))
        yield client, restart


def answered(first, second, tool, arguments, answer):
    """Calls through one host, and answers the question through another."""
    asked = first.result("tools/call", name=tool, arguments=arguments)
    retry = {"inputResponses": dict.fromkeys(asked["inputRequests"], answer), "requestState": asked["requestState"]}
    return second.result("tools/call", name=tool, arguments=arguments, **retry)["content"][0]["text"]


def test_any_replica_takes_the_answer_to_an_approval_or_a_new_era_servers_question(tmp_path):
    config = write_config(
        tmp_path,
        secret="shared by the replicas",
        auth={"tokens": {"ada": {"token": "ada-token", "profile": "careful"}}},
        profiles={"careful": {"approve": ["a_change"]}},
        mcpServers={"a": server(journal=tmp_path / "journal"), "new": server("new", era="new", asks=True)},
    )
    with http_hub(config) as one, http_hub(config) as other:
        headers = {"authorization": "Bearer ada-token"}
        first, second = (RawHttp(hub.url, True, {"elicitation": {}}, headers) for hub in (one, other))
        assert "approv" in answered(first, second, "a_change", {"text": "no"}, {"action": "decline"})
        assert answered(first, second, "a_change", {"text": "yes"}, YES) == "changed by test"
        asked = first.result("tools/call", name="a_change", arguments={"text": "shown"})
        retry = {"inputResponses": dict.fromkeys(asked["inputRequests"], YES), "requestState": asked["requestState"]}
        assert "error" in second.request("tools/call", name="a_change", arguments={"text": "other"}, **retry)
        state = first.result("tools/call", name="new_echo", arguments={"text": "hello"})["requestState"]
        result = second.result("tools/call", name="new_echo", arguments={"text": "hello"}, requestState=state)
        assert result["content"][0]["text"] == "hello"
    assert len(journal(tmp_path / "journal", "change")) == 1


class RoundRobin(httpx2.HTTPTransport):
    """Sends each request for the public address to the next replica."""

    def __init__(self, public_port, hubs):
        super().__init__()
        self.public_port, self.ports = public_port, itertools.cycle(httpx2.URL(hub.url).port for hub in hubs)

    def handle_request(self, request):
        url = request.url.copy_with(port=next(self.ports)) if request.url.port == self.public_port else request.url
        return super().handle_request(
            httpx2.Request(request.method, url, headers=request.headers, content=request.read())
        )


def test_each_page_of_a_sign_in_can_go_to_another_replica(tmp_path, postgres, issuer):
    public_port = free_port()
    config = write_config(
        tmp_path,
        store=postgres,
        secret="shared by the replicas",
        auth={
            "tokens": {name: {"token": f"{name}-token"} for name in ("ada", "bob")},
            "url": f"http://127.0.0.1:{public_port}/mcp",
        },
        mcpServers={"api": {"url": f"{issuer.url}/mcp", "oauth": "per_caller"}},
    )
    homes = [os.environ | {"REQUISITE_HUB_HOME": str(tmp_path / name)} for name in ("one", "other")]
    with http_hub(config, env=homes[0]) as one, http_hub(config, env=homes[1]) as other:

        def sign_in(name, link):
            proxy = RoundRobin(public_port, [other, one])
            with httpx2.Client(transport=proxy, headers={"x-user": name}, follow_redirects=True) as browser:
                assert "type=password" in browser.get(link).text
                assert "You are signed in" in browser.post(link, data={"token": f"{name}-token"}).text
                assert browser.get(link).status_code == 404

        def hosts_of(name, capabilities=None):
            headers = {"authorization": f"Bearer {name}-token"}
            hosts = [RawHttp(hub.url, True, capabilities, headers) for hub in (one, other)]
            until(lambda: all("api_sign_in" in host.tools() for host in hosts), 60)
            return hosts

        hosts = hosts_of("ada")
        sign_in("ada", re.search(r"http://\S+", hosts[0].text("api_sign_in"))[0])
        assert all("api_whoami" in host.tools() for host in hosts)
        assert [host.text("api_whoami") for host in hosts] == ["ada", "ada"]

        # This host waits, at a replica that never sees the last page.
        waiting, _ = hosts_of("bob", {"elicitation": {"url": {}}})
        asked = waiting.result("tools/call", name="api_sign_in")
        ((key, question),) = asked["inputRequests"].items()
        sign_in("bob", question["params"]["url"])
        retry = {"inputResponses": {key: {"action": "accept"}}, "requestState": asked["requestState"]}
        assert "Signed in" in waiting.result("tools/call", name="api_sign_in", **retry)["content"][0]["text"]
        assert waiting.text("api_whoami") == "bob"


def test_behind_nginx_a_caller_stays_with_one_replica_and_every_question_is_answered(cluster):
    client, _ = cluster
    new = client(capabilities={"elicitation": {}})
    assert len({new.text("a_process") for _ in range(6)}) == 1
    old = client(new=False).greet()
    assert len({old.text("a_process") for _ in range(6)}) == 1
    for _ in range(10):
        assert answered(new, new, "a_change", {}, YES) == "changed by test"
        for asker in ("asks_ask", "old_ask"):  # The old-era server's call is parked in one process.
            assert "decline" in answered(new, new, asker, FORM, {"action": "decline"})


def test_a_rolling_restart_fails_no_call(cluster):
    client, restart = cluster
    done = threading.Event()

    def keep_calling(_):
        caller, answers = client(), []
        while not done.wait(0.01):
            answers.append(caller.text("a_sleep", seconds=0.3))
        return answers

    with ThreadPoolExecutor(4) as threads:
        calling = threads.map(keep_calling, range(4))
        try:
            restart(0), restart(1)
        finally:
            done.set()
        assert all(answers and set(answers) == {"slept"} for answers in calling)
