"""Two replicas behind nginx, with Postgres, as docs/team.md sets them up."""

import contextlib
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.hubs import free_port, http_hub, listening, remote_server, running, server, until, write_config
from tests.support.raw import RawHttp
from tests.support.services import needs

pytestmark = pytest.mark.slow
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
        auth={"tokens": {"ada": {"token": "ada-token"}}, "url": f"http://127.0.0.1:{front}/mcp"},
        mcpServers={"a": server(settings={"isolation": "none"}), "asks": {"url": remote}},
    )
    stacks = [contextlib.ExitStack() for _ in ports]

    def restart(number):
        stacks[number].close()
        hub = stacks[number].enter_context(http_hub(config, "--port", ports[number], "--trusted-proxy", "127.0.0.1"))
        until(lambda: client(url=hub.url).text("hub_status").count("ready") == 2, 60)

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


def test_new_era_hosts_need_no_affinity_and_old_era_ones_stick(cluster):
    client, _ = cluster
    new, old = client(capabilities={"elicitation": {}}), client(new=False).greet()
    assert len({new.text("a_process") for _ in range(6)}) == 2
    assert len({old.text("a_process") for _ in range(6)}) == 1
    first = new.result("tools/call", name="asks_ask", arguments=FORM)  # The retry goes to the other replica.
    retry = {"inputResponses": {"it": {"action": "decline"}}, "requestState": first["requestState"]}
    assert "decline" in new.result("tools/call", name="asks_ask", arguments=FORM, **retry)["content"][0]["text"]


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
