"""A call is judged by the rules of the moment that it is sent, and a run that cannot finish does not begin."""

import queue
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from requisite_hub import END, START, Agent, Ask, CapabilityError, Graph, HubError, Map, Workflow
from requisite_hub.hub import reloading
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import full_server, http_hub, journal, server, until, write_config
from tests.support.raw import RawHttp, raw_host

HELD = 'echo started >> "$0/starts"; while [ -e "$0/hold" ]; do sleep 0.02; done; exec "$@"'


@pytest.mark.skipif(sys.platform == "win32", reason="needs sh")
@pytest.mark.parametrize(
    ("route", "rule"),
    [
        ("a_change", "deny"),
        *(
            pytest.param(route, rule, marks=pytest.mark.slow)
            for route in ("a_change", "save", "clerk")
            for rule in ("server", "approve", "unrelated")
        ),
    ],
)
def test_a_rule_that_is_saved_while_the_server_starts_holds(make_hub, tmp_path, monkeypatch, route, rule):
    monkeypatch.setattr(reloading, "_INTERVAL", 0.02)
    plain = server("a", journal=tmp_path / "journal")
    entry = {"command": "sh", "args": ["-c", HELD, str(tmp_path), plain["command"], *plain["args"]]}
    config = {
        "mcpServers": {"a": entry},
        "capabilities": {"save": {"sources": [{"tool": "a.change", "keep": True}]}},
        "profiles": {"p": {}},
    }
    hub, reloads = make_hub(**config), queue.Queue()
    hub.add(Agent("clerk", model=ScriptedModel(call("a_change"), "{result}"), requires=["a"]))
    hub.events.subscribe(reloads.put, "config")
    hub.status(wait=30)
    (tmp_path / "hold").touch()
    if rule == "server":
        entry["deny"] = ["change"]
    else:
        config["profiles"]["p"] = {"deny": ["a_echo"]} if rule == "unrelated" else {rule: ["a.change"]}
    with ThreadPoolExecutor() as pool:
        tools = hub.as_caller("ada", profile="p").requires()  # Ada gets a process of her own.
        calling = pool.submit(tools.call, route, **({"prompt": "go"} if route == "clerk" else {}))
        try:
            until(lambda: (tmp_path / "starts").read_text().count("started") == 2)
            write_config(tmp_path, **config)
            assert not reloads.get(timeout=30).data["problem"]
        finally:
            (tmp_path / "hold").unlink()
        assert isinstance(calling.exception(), HubError | None)
    assert len(journal(tmp_path / "journal", "call")) == (rule == "unrelated")


READS = {
    "resources/read": {"uri": "a://own"},
    "resources/subscribe": {"uri": "a://own"},
    "prompts/get": {"name": "a_greet", "arguments": {"who": "Ada"}},
    "completion/complete": {"ref": {"type": "ref/prompt", "name": "a_greet"}, "argument": {"name": "who", "value": ""}},
}


def deny(folder, config, client, *patterns):
    """Saves the rule, and waits until the hub has it."""
    write_config(folder, **config | {"profiles": {"p": {"deny": ["a_touch", *patterns]}}})
    until(lambda: "a_touch" not in client.tools())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs sh")
@pytest.mark.parametrize("denied", [["a://own", "a_greet"], []])
def test_a_read_that_waits_for_its_server_is_checked_again(tmp_path, denied):
    full = full_server("a", "old")
    entry = full | {"command": "sh", "args": ["-c", HELD, str(tmp_path), full["command"], *full["args"]]}
    config = {"mcpServers": {"a": entry}, "profiles": {"p": {}}}
    with http_hub(write_config(tmp_path, **config), "--profile", "p") as hub, ThreadPoolExecutor() as pool:
        client = RawHttp(hub.url)
        until(lambda: "a_touch" in client.tools(), 60)
        client.result("prompts/list"), client.result("resources/list")
        (tmp_path / "hold").touch()
        try:  # Each session gets a process of its own.
            replies = [pool.submit(RawHttp(hub.url).request, method, **params) for method, params in READS.items()]
            until(lambda: (tmp_path / "starts").read_text().count("started") == 1 + len(READS))
            deny(tmp_path, config, client, *denied)
        finally:
            (tmp_path / "hold").unlink()
        assert ["result" in reply.result() for reply in replies] == [not denied] * len(READS)


@pytest.mark.slow
def test_a_subscriber_hears_no_more_of_a_resource_once_it_is_denied(tmp_path):
    config = {"mcpServers": {"a": full_server("a", "old")}, "profiles": {"p": {}}}
    with raw_host(write_config(tmp_path, **config), "stdio", "--profile", "p") as client:
        until(lambda: "a_link" in client.tools(), 60)
        for uri in ("a://own", "docs://readme"):
            client.result("resources/subscribe", uri=uri)
        write_config(tmp_path, **config | {"profiles": {"p": {"deny": ["a://own", "a_link"]}}})
        until(lambda: "a_link" not in client.tools())
        for uri in ("a://own", "docs://readme"):
            client.call("a_touch", uri=uri)
        assert client.notice("notifications/resources/updated")["params"]["uri"] == "docs://readme"


@pytest.mark.parametrize("rule", [{"deny": ["payroll"]}, {"allow": ["desk"]}])
@pytest.mark.parametrize("wrap", [lambda member: member, Map, lambda member: Workflow("inner").add(member)])
def test_a_workflow_with_a_forbidden_member_takes_no_step(make_hub, rule, wrap):
    hub, taken = make_hub(profiles={"p": rule}), []
    payroll = hub.add(Agent("payroll", model=ScriptedModel("paid")))
    hub.add(Workflow("desk").add(taken.append).add(wrap(payroll)))
    ada = hub.as_caller("ada", profile="p")
    assert "'payroll'" in ada.requires().call("desk", prompt="[1]").text
    with pytest.raises(CapabilityError, match="'payroll'"):
        ada.workflows["desk"].run("[1]")
    assert taken == []


def test_a_forbidden_member_that_a_run_may_not_need_does_not_stop_it(make_hub):
    hub = make_hub(profiles={"p": {"deny": ["payroll"]}})
    graph = Graph("desk").add_node("pay", hub.add(Agent("payroll", model=ScriptedModel("paid"))))
    graph.add_node("look", lambda state: {"answer": "seen"}).add_edge(START, "look").add_edge("pay", END)
    hub.add(graph.add_conditional_edges("look", lambda state: state["prompt"], {"pay": "pay", "look": END}))
    assert hub.as_caller("ada", profile="p").workflows["desk"].run("look").content == "seen"


@pytest.mark.slow
def test_a_durable_run_goes_on_when_a_member_that_it_is_past_is_forbidden(make_hub):
    def with_desk(rule):
        hub = make_hub(profiles={"p": rule})
        payroll = hub.add(Agent("payroll", model=ScriptedModel("paid")))
        hub.add(Workflow("desk", durable=True).add(payroll).add(Ask("Done?", {"ok": "boolean"})))
        return hub

    with with_desk({}) as hub:
        run = hub.as_caller("ada", profile="p").workflows["desk"].run("go").run_id
    with with_desk({"deny": ["payroll"]}) as hub:
        hub.runs.approve(run, {"ok": True})
        assert hub.runs.result(run).content == "paid"
