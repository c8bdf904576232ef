"""A server's tasks are relayed under ids that lead back to it."""

import threading

import pytest

from tests.support.hubs import http_hub, server, write_config
from tests.support.raw import RawHttp, raw_host
from tests.support.remote import remote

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


def test_a_task_has_one_id_in_every_message_and_keeps_its_progress(tmp_path):
    related = "io.modelcontextprotocol/related-task"
    task = {"taskId": "theirs", "status": "working"}
    tokens = []

    def bend(request):
        if request.method == "tools/call":
            tokens.append(request.params["_meta"]["progressToken"])
            request.send(200, request.result({"task": task}))
        elif request.method == "tasks/list":
            request.send(200, request.result({"tasks": [task]}))
        elif request.method == "tasks/result":
            meta = {"_meta": {related: {"taskId": "theirs"}}}
            request.stream(
                {"method": "notifications/progress", "params": {"progressToken": tokens[0], "progress": 1}},
                {"method": "notifications/tasks/status", "params": task},
                {"id": "q", "method": "elicitation/create", "params": {"message": "Go on?", **meta}},
            )
            asked.wait(30)
            request.event(request.result({"content": [], **meta}))

    asked = threading.Event()
    with (
        remote(bend, capabilities={"tools": {}, "tasks": {"list": {}}}) as server,
        raw_host(write_config(tmp_path, mcpServers={"r": server.entry}), capabilities={"elicitation": {}}) as client,
    ):
        made = client.result("tools/call", name="r_save", task={}, _meta={"progressToken": "mine"})["task"]["taskId"]
        ids = [listed["taskId"] for listed in client.result("tasks/list")["tasks"]]
        client.send(client.message("tasks/result", taskId=made))
        assert client.notice("notifications/progress")["params"]["progressToken"] == "mine"
        ids.append(client.notice("notifications/tasks/status")["params"]["taskId"])
        ids.append(client.notice("elicitation/create")["params"]["_meta"][related]["taskId"])
        asked.set()
        while "result" not in (message := client.read()):
            pass
    assert [*ids, message["result"]["_meta"][related]["taskId"]] == [made] * 4


@pytest.mark.slow
def test_on_a_shared_connection_callers_list_and_reach_their_own_tasks_alone(tmp_path):
    servers = {"a": server("a", tasks=True, settings={"isolation": "none"})}
    tokens = {name: {"token": f"token-of-{name}"} for name in ("ada", "bob")}
    with http_hub(write_config(tmp_path, mcpServers=servers, auth={"tokens": tokens})) as hub:
        ada, bob = (RawHttp(hub.url, headers={"authorization": f"Bearer token-of-{name}"}).greet() for name in tokens)
        made = ada.result("tools/call", name="a_job", task={})["task"]["taskId"]
        assert [[task["taskId"] for task in host.result("tasks/list")["tasks"]] for host in (ada, bob)] == [[made], []]
        assert bob.request("tasks/get", taskId=made)["error"]["code"] == -32602
