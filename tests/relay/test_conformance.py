"""The official conformance suite, through the hub, with its fixture behind it in the same era."""

import re
import subprocess
import sys

import pytest

from tests.support.hubs import free_port, http_hub, listening, running, until, write_config
from tests.support.node import conformance_fixture, node_env, node_program

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.mark.parametrize(("version", "scenarios"), [("2025-11-25", 30), ("2026-07-28", 37)])
def test_every_required_server_scenario_passes(tmp_path, version, scenarios):
    port = free_port()
    fixture = {"url": f"http://127.0.0.1:{port}/mcp", "prefix": False, "protocol": version}
    with running(
        [sys.executable, conformance_fixture(), "--port", port, "--log-level", "ERROR"], stdout=subprocess.DEVNULL
    ):
        until(lambda: listening(port), 60)
        with http_hub(write_config(tmp_path, mcpServers={"fixture": fixture})) as hub:
            command = [node_program("conformance"), "server", "--url", hub.url, "--requirements", version]
            done = subprocess.run(command, env=node_env(), cwd=tmp_path, capture_output=True, text=True)
    summary = done.stdout.partition("=== SUMMARY ===")[2]
    assert done.returncode == 0, summary
    everything, _, unscored = summary.partition("Not scored")
    assert len(set(re.findall(r"✓ ([\w-]+)", everything)) - set(re.findall(r"✓ ([\w-]+)", unscored))) == scenarios
