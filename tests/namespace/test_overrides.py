"""A server's `overrides`, and the tools that it keeps for an app's page."""

import pytest

from requisite_hub import CapabilityError
from tests.support.hubs import server, write_config
from tests.support.raw import raw_host

LOG = {
    "inputSchema": {
        "type": "object",
        "properties": {"repo_path": {"type": "string"}, "max_count": {"type": "integer"}},
        "required": ["repo_path"],
    }
}
HISTORY = {"name": "history", "description": "Recent commits.", "args": {"repo_path": ".", "max_count": "{last}"}}


def git(**settings):
    return {"git": server("git", tools={"git_log": LOG}, settings={"overrides": {"git_log": HISTORY}, **settings})}


def test_a_tool_is_renamed_reworded_and_given_a_fixed_argument(make_hub):
    tools = make_hub(mcpServers=git()).requires("git")
    definition = next(tool for tool in tools.definitions if tool["name"] == "git_history")
    assert "git_log" not in tools and definition["description"] == "Recent commits."
    assert definition["inputSchema"] == {"type": "object", "properties": {"last": {"type": "integer"}}, "required": []}
    sent = tools.call("git_history", last=3).structured
    assert (sent["tool"], sent["arguments"]) == ("git_log", {"repo_path": ".", "max_count": 3})
    assert tools.call("git_history", repo_path="/etc").error_kind == "invalid_arguments"


@pytest.mark.parametrize("source", ["git.history", "git.git_log"])
def test_a_source_may_use_either_name_and_keeps_the_fixed_argument(make_hub, source):
    tools = make_hub(mcpServers=git(), capabilities={"it": {"sources": [source]}}).requires("it")
    assert tools.call("it").structured["arguments"] == {"repo_path": "."}


@pytest.mark.parametrize("pattern", ["git_log", "git.git_log", "git_history", "git.history"])
@pytest.mark.parametrize("where", ["server", "profile"])
def test_rules_follow_the_tool_through_a_rename(make_hub, pattern, where):
    hub = make_hub(
        mcpServers=git(deny=[pattern] * (where == "server")),
        profiles={"p": {"deny": [pattern] * (where == "profile")}},
        profile="p",
    )
    with pytest.raises(CapabilityError, match="Unknown tool"):
        hub.requires("git").call("git_history")


def shop(name):
    tools = {
        "show": {"_meta": {"ui": {"resourceUri": "ui://app/index.html"}}},
        f"buy_{name}": {"description": "Confirm the purchase.", "_meta": {"ui": {"visibility": ["app"]}}},
    }
    return server(name, tools=tools, only=True)


@pytest.mark.slow
def test_a_tool_for_an_apps_page_is_reached_by_the_page_and_by_no_model(tmp_path, make_hub):
    servers = {"one": shop("one"), "two": shop("two")}
    assert make_hub(mcpServers=servers).requires("one").names == ["one_show"]
    config = write_config(tmp_path, mcpServers=servers, profiles={"small": {"search": True, "code": True}})
    with raw_host(config, capabilities={"extensions": {"io.modelcontextprotocol/ui": {}}}) as host:
        tools = host.tools()
        pages = [tools[f"{name}_show"]["_meta"]["ui"]["resourceUri"] for name in servers]
        assert "one_buy_one" in tools and pages == ["ui://app/index.html", "ui://hub.two/app/index.html"]
        assert host.call("buy_two")["structuredContent"]["server"] == "two"
    with raw_host(config, "stdio", "--profile", "small") as host:
        assert "one_buy_one" not in host.tools() and "buy" not in host.text("hub_search", query="confirm purchase")
        assert "Unknown tool" in host.text("hub_call", name="one_buy_one")
        assert "Unknown tool" in host.text("hub_code", code='await call("one_buy_one")')
