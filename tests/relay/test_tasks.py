"""A server's tasks are relayed under ids that lead back to it."""

import pytest

from tests.support.hubs import server, write_config
from tests.support.raw import raw_host

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


@pytest.mark.parametrize("era", ["old", "new"])
def test_tasks_with_the_same_id_on_two_servers_stay_apart(tmp_path, era):
    new = era == "new"
    config = write_config(tmp_path, mcpServers={name: server(name, era=era, tasks=True) for name in "ab"})
    with raw_host(config, new=new, capabilities=TASKS) as client:
        started = {
            name: client.result("tools/call", name=f"{name}_job", **({} if new else {"task": {}})) for name in "ab"
        }
        ids = {name: (result if new else result["task"])["taskId"] for name, result in started.items()}
        for name, task_id in ids.items():
            state = client.result("tasks/get", taskId=task_id)
            result = state["result"] if new else client.result("tasks/result", taskId=task_id)
            assert (state["taskId"], result["content"][0]["text"]) == (task_id, f"job of {name}")
        assert client.request("tasks/get", taskId="1")["error"]["code"] == -32602
        if not new:
            assert len(client.result("tasks/list")["tasks"]) == 2


@pytest.mark.parametrize(("era", "new"), [("old", True), ("new", False)])
def test_for_a_host_of_the_other_era_the_hub_waits_for_the_task(tmp_path, era, new):
    with raw_host(write_config(tmp_path, mcpServers={"a": server("a", era=era, tasks=True)}), new=new) as client:
        assert client.text("a_job") == "job of a"
