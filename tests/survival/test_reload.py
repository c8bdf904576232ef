"""A saved config or .env takes effect while the hub runs."""

import json

import pytest

from tests.support.hubs import full_server, server, until, write_config
from tests.support.raw import raw_host


def facts(client, name):
    return json.loads(client.text(f"{name}_process"))


def test_only_changed_servers_restart_calls_in_flight_finish_and_hosts_are_told(tmp_path):
    servers = {"same": server(), "changed": server("before"), "removed": server()}
    with raw_host(write_config(tmp_path, mcpServers=servers)) as client:
        pids = {name: facts(client, name)["pid"] for name in servers}
        client.tools()
        client.send(client.message("tools/call", name="changed_sleep", arguments={"seconds": 2}))
        write_config(
            tmp_path,
            mcpServers={"same": server(settings={"deny": ["count"]}), "changed": server("after"), "added": server()},
        )
        while "result" not in (slow := client.read()):
            client.notices.append(slow)
        assert slow["result"]["content"][0]["text"] == "slept"
        client.notice("notifications/tools/list_changed")
        tools = client.tools()
        assert "added_echo" in tools and not {"removed_echo", "same_count"} & set(tools)
        assert (facts(client, "same")["pid"], client.text("changed_change")) == (pids["same"], "changed by after")


def test_a_changed_env_file_restarts_only_the_servers_that_use_it(tmp_path):
    (tmp_path / ".env").write_text("WORD=one\n")
    servers = {"uses": server(settings={"env": {"SEEN": "${WORD}"}}), "other": server()}
    with raw_host(write_config(tmp_path, mcpServers=servers)) as client:
        pid = facts(client, "other")["pid"]
        (tmp_path / ".env").write_text("WORD=second\n")
        until(lambda: facts(client, "uses")["env"]["SEEN"] == "second")
        assert facts(client, "other")["pid"] == pid


@pytest.mark.slow
def test_a_broken_file_leaves_the_last_good_config_running_and_says_so(tmp_path):
    config = write_config(tmp_path, mcpServers={"a": server()})
    good = config.read_text()
    with raw_host(config) as client:
        client.text("a_count")
        for count, (broken, words) in enumerate({good[:-5]: "hub.json:", "": "is empty"}.items(), 2):
            config.write_text(broken)
            until(lambda words=words: words in client.text("hub_status"))
            assert client.text("a_count") == str(count)
        config.write_text(good)
        until(lambda: "fault" not in client.text("hub_status"))
        assert client.text("a_count") == "4"


@pytest.mark.slow
def test_subscriptions_outlast_a_reload_and_the_host_learns_of_the_restart(tmp_path):
    with raw_host(write_config(tmp_path, mcpServers={"s": full_server("s", "old")})) as client:
        client.call("s_facts")
        client.result("resources/subscribe", uri="docs://readme")
        write_config(tmp_path, mcpServers={"s": full_server("s", "old", env={"CHANGED": "1"})})
        result = until(lambda: (result := client.call("s_facts")).get("_meta") and result, 60)
        assert json.loads(result["content"][0]["text"])["subscribed"] == ["docs://readme"]


def test_a_faulty_config_takes_rights_away_in_other_hosts_words_too(make_hub, tmp_path):
    entry = server(only=True, tools={"read": {}, "wipe": {}})
    hub = make_hub(mcpServers={"a": entry, "b": entry})
    tools = hub.requires()
    servers = {"a": entry | {"disabledTools": ["wipe"]}, "b": entry | {"enabled": False}}
    write_config(tmp_path, mcpServers=servers, limits={"timeout": "soon"})
    until(lambda: "the last good one stays" in str(hub.status()["problems"]))
    assert tools.names == ["a_read", "hub_status"]
