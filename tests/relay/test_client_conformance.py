"""The official conformance suite, with the hub as the client of its servers and issuers."""

import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.hubs import HERE
from tests.support.node import node_env, node_program

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def conformance(*arguments, **options):
    env = node_env() | {"NODE_OPTIONS": f'--require "{HERE / "loopback_only.cjs"}"'}
    command = [node_program("conformance"), *arguments]
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


@pytest.mark.parametrize(("version", "count"), [("2025-11-25", 18), ("2026-07-28", 32)])
def test_every_required_client_scenario_passes_with_no_warning(tmp_path, version, count):
    listed = conformance("list", "--requirements", version).stdout
    scenarios = re.findall(r"- (\S+)", listed.partition("Client scenarios")[2].partition("never scored")[0])
    client = shlex.join([sys.executable, str(HERE / "conformance_client.py")])

    def run(scenario):
        options = ["--command", client, "--scenario", scenario, "--spec-version", version, "--timeout", "120000"]
        return conformance("client", *options, cwd=tmp_path)

    with ThreadPoolExecutor(2) as threads:
        runs = dict(zip(scenarios, threads.map(run, scenarios), strict=True))
    clean = re.compile(r"Passed: ([1-9]\d*)/\1, 0 failed, 0 warnings")
    failed = {
        name: done.stdout[-3000:] for name, done in runs.items() if done.returncode or not clean.search(done.stdout)
    }
    assert not failed, "\n\n".join(f"{name}\n{output}" for name, output in failed.items())
    assert len(runs) == count
