"""Runs as hosts and the command line meet them."""

import os
import subprocess

import pytest

from tests.support.durable import TASKS, calls, runs_cli, step, write_job
from tests.support.hubs import HERE, NEW, OLD, cli, host, http_hub, server, text_of, until, write_config
from tests.support.node import node_env, node_program
from tests.support.raw import RawHttp, raw_host

pytestmark = pytest.mark.slow
DANGEROUS = {"dangerous": ["change"]}


def test_a_long_run_returns_its_id_and_hub_run_its_answer(tmp_path):
    config = write_job(tmp_path, [{"call": "s_sleep", "args": {"seconds": 1}}, step("echo", "late")], wait=0.1)
    with raw_host(config) as client:
        handle = client.call("job", prompt="go")["structuredContent"]
        assert handle == {"run_id": handle["run_id"], "status": "running"}
        until(lambda: client.text("hub_run", run_id=handle["run_id"]) == "late", 60)
        assert client.call("hub_run", run_id="\0'; --")["isError"]


def test_a_model_cannot_approve_and_the_command_line_can(tmp_path):
    config = write_job(tmp_path, [step("change", "risky")], server_settings=DANGEROUS, wait=20)
    with raw_host(config) as client:
        assert [name for name in client.tools() if name.startswith("hub_")] == ["hub_run", "hub_status"]
        assert list(client.tools()["hub_run"]["inputSchema"]["properties"]) == ["run_id"]
        handle = client.call("job", prompt="go")["structuredContent"]
        run = handle["run_id"]
        assert (handle["status"], calls(tmp_path)) == ("waiting", [])
        assert "approval: s_change" in cli("runs", "list", "--config", config).stdout
        assert '{"text":"risky"}' in cli("runs", "show", run, "--config", config).stdout
        assert cli("runs", "approve", run, "--config", config).returncode == 0
        assert client.text("hub_run", run_id=run) == "changed by s"
    assert "s.change" in cli("runs", "show", run, "--config", config).stdout
    late = cli("runs", "cancel", run, "--config", config)
    assert (late.returncode, late.stderr) == (1, f"Error: Run {run} cannot be cancelled: its status is done.\n")


def test_the_command_line_alone_answers_a_form_and_ends_the_run(tmp_path):
    form = {"ask": "Where?", "fields": {"zip": "string", "days": "integer"}}
    config = write_job(tmp_path, [form, {"ask": "Sure?", "name": "sure"}, step("echo", "{ask.zip}/{ask.days}")])
    assert "runs approve" in cli("run", "job", "go", "--config", config).stderr
    (run,) = (run["id"] for run in runs_cli(config, "list", "--status", "waiting"))
    assert "Sure?" in cli("runs", "approve", run, "zip=1234", "days=3", "--wait", "--config", config).stdout
    assert "when a hub serves" in cli("runs", "approve", run, "answer=yes", "--config", config).stdout
    with raw_host(config) as client:
        assert client.text("hub_run", run_id=run) == "1234/3"


@pytest.mark.anyio
@pytest.mark.parametrize("era", [OLD, NEW])
async def test_a_host_that_can_be_asked_is_asked_and_gets_progress(tmp_path, era):
    from mcp import types

    asked, progress = [], []

    async def answer(_, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={})

    async def note(done, total, message):
        progress.append(done)

    config = write_job(tmp_path, [step("echo", "a"), step("change", "risky")], server_settings=DANGEROUS)
    async with host(config, "stdio", era, elicitation_callback=answer) as client:
        result = await client.call_tool("job", {"prompt": "go"}, progress_callback=note)
    assert (text_of(result), len(asked), calls(tmp_path)) == ("changed by s", 1, ["a", "risky"])
    assert progress and progress == sorted(set(progress))


def test_a_task_outlasts_its_hub_and_is_its_callers_alone(tmp_path):
    tokens = {"ada": {"token": "ada-token-0123456789"}, "bob": {"token": "bob-token-0123456789"}}
    config = write_job(tmp_path, [step("change", "risky")], server_settings=DANGEROUS, auth={"tokens": tokens})

    def client(hub, name):
        return RawHttp(hub.url, True, TASKS, {"authorization": f"Bearer {tokens[name]['token']}"})

    with http_hub(config) as hub:
        task = client(hub, "ada").call("job", prompt="go")["taskId"]
        (key,) = until(lambda: client(hub, "ada").result("tasks/get", taskId=task).get("inputRequests"))
    yes = {key: {"action": "accept", "content": {}}}
    with http_hub(config) as hub:
        for method in ("tasks/get", "tasks/update", "tasks/cancel"):
            assert client(hub, "bob").request(method, taskId=task, inputResponses=yes)["error"]["code"] == -32602
        client(hub, "ada").result("tasks/update", taskId=task, inputResponses=yes)
        result = until(lambda: client(hub, "ada").result("tasks/get", taskId=task).get("result"))
    assert (result["content"][0]["text"], calls(tmp_path)) == ("changed by s", ["risky"])


def plain_config(folder, steps, **more):
    servers = {"s": server("s", journal=folder / "journal", settings=DANGEROUS)}
    return write_config(folder, mcpServers=servers, workflows={"job": {"steps": steps}}, **more)


def test_plain_runs_are_listed_without_dbos_and_a_dead_hubs_have_failed(tmp_path):
    config = plain_config(tmp_path, [step("echo", "{prompt}", then="{prompt}")])
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    with (tmp_path / "imports").open("w") as log, raw_host(config, env=env, stderr=log) as client:
        assert "hub_run" not in client.tools()
        assert client.text("job", prompt="fine") == "fine"
        assert client.call("job", prompt="fail")["isError"]
        client.send(client.message("tools/call", name="job", arguments={"prompt": "hang"}))
        stuck, failed, done = until(lambda: len(found := runs_cli(config, "list")) == 3 and found, 60)
        assert [run["status"] for run in (stuck, failed, done)] == ["running", "failed", "done"]
        runs_cli(config, "cancel", stuck["id"])
        assert "was cancelled" in client.read()["result"]["content"][0]["text"]
        client.send(client.message("tools/call", name="job", arguments={"prompt": "hang"}))
        (lost,) = until(lambda: runs_cli(config, "list", "--status", "running"), 60)
        client.process.kill()
    shown = runs_cli(config, "show", done["id"])
    assert (shown["content"], [step["source"] for step in shown["steps"]]) == ("fine", ["s.echo"])
    assert "The hub died" in runs_cli(config, "show", lost["id"])["error"]
    imported = (tmp_path / "imports").read_text().split()
    assert "sqlalchemy" in imported and "dbos" not in imported


def test_a_plain_runs_approval_is_denied_unless_it_may_wait_for_the_command_line(tmp_path):
    with raw_host(plain_config(tmp_path, [step("change", "risky")])) as client:
        assert "did not get it" in client.text("job", prompt="go")
    config = plain_config(tmp_path, [step("change", "risky")], runs={"hold_approvals": 90})
    with raw_host(config) as client:
        client.send(client.message("tools/call", name="job", arguments={"prompt": "go"}))
        (run,) = until(lambda: runs_cli(config, "list", "--status", "waiting"), 60)
        runs_cli(config, "approve", run["id"])
        assert client.read()["result"]["content"][0]["text"] == "changed by s"


SCENARIOS = ["lifecycle", "capability-negotiation", "wire-fields", "request-state-removal", "mrtr-input"]
SCENARIOS += ["request-headers", "dispatch-and-envelope", "required-task-error", "mrtr-composition"]


@pytest.mark.timeout(300)
def test_the_conformance_suites_tasks_scenarios_pass(tmp_path):
    program = node_program("conformance")
    config = write_config(tmp_path, modules=[HERE / "task_tools.py"])
    with http_hub(config) as hub:
        RawHttp(hub.url, new=True).call("slow_compute", seconds=0)  # DBOS is up before any check's clock starts.
        for scenario in SCENARIOS:
            command = [program, "server", "--url", hub.url, "--scenario", f"tasks-{scenario}"]
            done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=node_env(), timeout=120)
            assert done.returncode == 0 and " 0 failed" in done.stdout and "Passed: 0/" not in done.stdout, done.stdout
