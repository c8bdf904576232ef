"""What a caller may not use is neither listed nor reachable, by any way."""

import gc
import json
import os

import pytest

from requisite_hub import Agent, Caller, CapabilityError
from requisite_hub import tool as tool_of
from requisite_hub.hub.handles import CallerView
from requisite_hub.policy.views import View
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import full_server, http_hub, journal, server, until, write_config
from tests.support.mounted import host_of, mounted
from tests.support.raw import RawHttp, raw_host

MODULE = """
from requisite_hub import Agent, Workflow
from requisite_hub.testing import ScriptedModel, call

def setup(hub):
    agent = hub.add(Agent("agent", model=ScriptedModel(call("vault_change"), "{result}"), requires=["open", "*"]))
    hub.add(Agent("needy", model=ScriptedModel(call("vault_change"), "{result}"), requires=["vault"]))
    hub.add(Workflow("flow").sequential().add(agent))
"""
OPEN = ["open", "agent", "needy", "flow"]
PROFILES = {
    "all": {},
    "all-search": {"search": True},
    "denies": {"deny": ["vault_*", "docs_*"]},
    "denies-by-label": {"deny": ["vault.*", "docs"]},
    "denies-search": {"deny": ["vault_*", "docs_*"], "search": True},
    "allows": {"allow": OPEN},
    "allows-search": {"allow": OPEN, "search": True},
}
COMPLETE = {"argument": {"name": "who", "value": ""}}


def tool(name, /, **arguments):
    return "tools/call", {"name": name, "arguments": arguments}


# Each way in, and what a caller with every right gets by it.
WAYS = {
    "tool list": (("tools/list", {}), "vault_change"),
    "exact name": (tool("vault_change"), "changed by vault"),
    "capability": (tool("renamed"), "changed by vault"),
    "fallback": (tool("fallback", then="fail", at="open"), "vault.echo"),
    "family": (tool("family_change"), "changed by vault"),
    "agent": (tool("agent", prompt="go"), "changed by vault"),
    "agent that needs it": (tool("needy", prompt="go"), "changed by vault"),
    "workflow": (tool("flow", prompt="go"), "changed by vault"),
    "suggestion": (tool("vault_chang"), "vault_change"),
    "status": (tool("hub_status"), "vault"),
    "instructions": (("server/discover", {}), "vault's words"),
    "prompt list": (("prompts/list", {}), "docs_greet"),
    "prompt": (("prompts/get", {"name": "docs_greet", "arguments": {"who": "x"}}), "docs greets"),
    "resource list": (("resources/list", {}), "docs://readme"),
    "template list": (("resources/templates/list", {}), "docs://pages"),
    "resource": (("resources/read", {"uri": "docs://readme"}), "readme of docs"),
    "resource by alias": (("resources/read", {"uri": "hub://docs/docs://readme"}), "readme of docs"),
    "resource by template": (("resources/read", {"uri": "docs://pages/1"}), "page 1 of docs"),
    "app page": (("resources/read", {"uri": "ui://app/page"}), "page of docs"),
    "prompt completion": (
        ("completion/complete", {"ref": {"type": "ref/prompt", "name": "docs_greet"}, **COMPLETE}),
        "-docs-",
    ),
    "resource completion": (
        ("completion/complete", {"ref": {"type": "ref/resource", "uri": "docs://pages/{page}"}, **COMPLETE}),
        "-docs-",
    ),
    "hub_search": (tool("hub_search", query="vault change"), "vault_change"),
    "hub_call": (tool("hub_call", name="vault_change", arguments={}), "changed by vault"),
    "hub_read": (tool("hub_read", name="vault_process", arguments={}), "cwd"),
}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiles")
    (folder / "module.py").write_text(MODULE)
    shared = {"isolation": "none"}
    servers = {
        "open": server("open", settings=shared),
        "vault": server("vault", journal=folder / "journal", instructions="The vault's words.", settings=shared),
        "docs": full_server("docs", "new", **shared),
    }
    capabilities = {
        "renamed": {"sources": [{"tool": "vault.change", "keep": True}]},
        "fallback": {
            "sources": [{"tool": "open.echo", "keep": True}, {"tool": "vault.echo", "keep": True}],
            "on_error": "next",
        },
        "family": {"sources": [{"tool": "vault.*", "keep": True}]},
    }
    auth = {"tokens": {name: {"token": f"token-{name}", "profile": name} for name in PROFILES}}
    config = write_config(
        folder, modules=["module.py"], mcpServers=servers, capabilities=capabilities, profiles=PROFILES, auth=auth
    )
    env = os.environ | {"REQUISITE_HUB_HOME": str(folder), "REQUISITE_HUB_EMBEDDINGS": "off"}
    with http_hub(config, env=env) as hub:
        clients = {
            name: RawHttp(hub.url, new=True, headers={"authorization": f"Bearer token-{name}"}) for name in PROFILES
        }
        until(lambda: clients["all"].text("hub_status").count("ready") == 3, 60)
        yield clients, folder / "journal"


@pytest.mark.parametrize("way", WAYS)
def test_no_way_leads_to_what_a_profile_withholds(team, way):
    (clients, log), ((method, params), sign) = team, WAYS[way]
    assert sign in json.dumps(clients["all-search" if way.startswith("hub_") else "all"].request(method, **params))
    calls = len(journal(log, "call"))
    for name in [name for name in PROFILES if not name.startswith("all") or name.startswith("allows")]:
        assert sign not in json.dumps(clients[name].request(method, **params)), name
    assert len(journal(log, "call")) == calls


def test_an_agent_is_listed_only_if_something_of_each_requirement_is_allowed(team):
    for name in ("denies", "allows"):
        assert {"agent", "flow"} <= set(tools := team[0][name].tools()) and "needy" not in tools


def test_a_servers_own_deny_holds_under_any_name(make_hub):
    servers = {"a": server(settings={"deny": ["change"]}), "b": server(settings={"allow": ["b_echo"]})}
    capabilities = {"renamed": {"input": {}, "sources": ["a.change"]}, "family": {"sources": ["a.*"]}}
    hub = make_hub(mcpServers=servers, capabilities=capabilities)
    hub.status(10)
    tools = hub.requires()
    assert "family_echo" in tools and [name for name in tools.names if "change" in name or name.startswith("b_")] == [
        "b_echo"
    ]
    assert "does not allow tool 'change'" in tools.call("renamed").text


def test_a_read_only_profile_follows_corrected_annotations_also_inside_agents(make_hub):
    corrected = {"read_only": ["get_*"], "mutating": ["echo"]}
    hub = make_hub(
        mcpServers={"a": server(tools={"get_it": {}, "bare": {}}, settings=corrected)},
        profiles={"p": {"read_only": True}},
    )
    hub.add(Agent("agent", model=ScriptedModel(call("a_change"), "{result}"), requires=["a"]))
    reader = hub.as_caller("ada", profile="p")
    names = set(reader.requires("a").names)
    assert {"a_get_it", "a_blob"} <= names and not {"a_echo", "a_change", "a_bare"} & names
    assert "changed by" not in reader.agents["agent"].run("go").content


@pytest.mark.parametrize("verdict", [True, False, None, "yes"])
def test_a_profiles_approve_asks_first_even_under_another_name(make_hub, tmp_path, verdict):
    asked = []
    hub = make_hub(
        mcpServers={"a": server(journal=tmp_path / "journal")},
        capabilities={"renamed": {"sources": ["a.change"]}},
        profiles={"p": {"approve": ["a_change"]}},
        profile="p",
        approve=None if verdict is None else lambda approval: asked.append(approval.arguments) or verdict,
    )
    tools = hub.requires("renamed", "a")
    assert not tools.call("a_echo").is_error
    assert tools.call("renamed", text="x").error_kind == (None if verdict is True else "denied")
    assert (len(journal(tmp_path / "journal", "change")), asked) == (
        verdict is True,
        [] if verdict is None else [{"text": "x"}],
    )


def test_a_deny_on_an_unprefixed_tool_holds_under_other_names(make_hub):
    capabilities = {"renamed": {"sources": ["a.change"]}, "family": {"sources": ["a.*"]}}
    servers = {"a": server(settings={"prefix": False})}
    hub = make_hub(mcpServers=servers, capabilities=capabilities, profiles={"p": {"deny": ["change"]}}, profile="p")
    names = hub.requires("family").names + hub.requires().names
    assert "family_echo" in names and not {"renamed", "family_change", "change"} & set(names)


def test_errors_name_no_server_that_the_profile_withholds(make_hub):
    servers = {
        "gh": server(),
        "payroll": {"command": "no-such-command", "prefix": False},
        "vault": {"command": "no-such-command"},
    }
    profiles = {"p": {"allow": ["gh_*", "it"], "deny": ["vault_*"]}}
    hub = make_hub(
        mcpServers=servers, capabilities={"it": {"sources": ["vault.echo", "gh.nope"]}}, profiles=profiles, profile="p"
    )
    for attempt in (lambda: hub.requires().call("gh_nope"), lambda: hub.requires("it")):
        with pytest.raises(CapabilityError) as caught:
            attempt()
        assert "payroll" not in str(caught.value) and "vault" not in str(caught.value)


def test_a_profile_that_is_gone_allows_nothing_and_deny_reaches_the_hubs_own_tools(make_hub):
    hub = make_hub(mcpServers={"a": server()}, profiles={"p": {"deny": ["hub_status"]}})
    assert "hub_status" not in hub.as_caller("ada", profile="p").requires()
    assert CallerView(hub.engine, Caller("ada", "gone")).requires().names == []


def test_a_servers_own_deny_holds_for_its_prompts_and_resources(tmp_path):
    entry = full_server("s", "old", deny=["greet", "docs://*"])
    with raw_host(write_config(tmp_path, mcpServers={"s": entry})) as client:
        client.call("s_facts")
        assert client.result("prompts/list")["prompts"] == []
        assert [item["uri"] for item in client.result("resources/list")["resources"]] == ["ui://app/page", "s://own"]
        assert "error" in client.request("resources/read", uri="docs://readme")


def test_views_go_with_the_tables_and_profiles_that_they_were_made_for(make_hub):
    hub = make_hub(mcpServers={"a": server()}, profiles={"p": {"allow": ["a"]}})

    def views_after(changes):
        for number in range(changes):
            hub.add(tool_of(lambda: "", name=f"added{changes}_{number}"))
            assert all("a_echo" in hub.as_caller(f"user{n}", profile="p").requires() for n in range(5))
        gc.collect()
        return sum(isinstance(thing, View) for thing in gc.get_objects())

    assert views_after(2) >= views_after(20)


@pytest.mark.parametrize("rule", [{"deny": ["docs://pages/7"]}, {"allow": ["docs://pages/1*"]}])
def test_a_rule_about_a_resource_holds_however_its_uri_is_spelled(make_hub, rule):
    hub = make_hub(mcpServers={"docs": full_server("docs", "old")}, profiles={"p": rule}, profile="p")
    with mounted(hub) as web:
        client = host_of(web)
        assert "page 1 of docs" in str(client.request("resources/read", uri="docs://pages/1"))
        for page in ("7", "%37", "7#top", "7?again", "1%2F..%2F7", "1/../7"):
            uri = f"docs://pages/{page}"
            assert client.request("resources/read", uri=uri)["error"]["message"] == f"Resource not found: {uri}"
