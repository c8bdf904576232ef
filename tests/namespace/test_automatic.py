"""`sources: auto`, `suggest`, and what `check` says about capabilities."""

import json

import pytest

from requisite_hub import CapabilityError
from requisite_hub._runtime import plugins
from requisite_hub.namespace.known import known_capabilities
from tests.support.hubs import cli, server, write_config


def takes(description, *required, **properties):
    types = {name: {"type": kind} for name, kind in properties.items()}
    return {
        "description": description,
        "inputSchema": {"type": "object", "properties": types, "required": list(required)},
    }


def having(name, **tools):
    return server(name, tools=tools, only=True)


BRAVE = having("x", brave_web_search=takes("Search.", "query", query="string", count="integer"))
DRIFTED = having("y", tavily_search=takes("Search.", "q", q="string", max_results="number"))
NAMESAKE = having("z", search=takes("Search the company's wiki.", "query", query="string", max_results="integer"))


def test_a_known_server_serves_a_need_under_any_name_with_nothing_declared(make_hub):
    hub = make_hub(mcpServers={"wiki": NAMESAKE, "old": DRIFTED, "anything": BRAVE})
    tools = hub.requires("internet_search")
    result = tools.call("internet_search", query="otters")
    assert tools.names == ["internet_search"] and tools.definitions[0]["annotations"]["readOnlyHint"]
    # Its answer is not the one that the real server gives, so it comes as it is.
    assert result.source == "anything.brave_web_search"
    assert result.structured["arguments"] == {"query": "otters", "count": 8}
    assert "anything_brave_web_search" in hub.requires()


def test_a_need_that_no_server_is_known_to_meet_names_some(make_hub):
    with pytest.raises(CapabilityError, match="Add one of these: mcp-server-time"):
        make_hub(mcpServers={"wiki": NAMESAKE}).requires("time")


@pytest.mark.parametrize("url", ["file:///etc/passwd", "data:text/plain,hi", " file:///x#http://a", "/etc/passwd"])
@pytest.mark.parametrize("own", [{}, {"input": {"url": "string"}}])
def test_fetch_takes_only_web_addresses_whoever_answers(make_hub, url, own):
    converter = having("m", convert_to_markdown=takes("Convert.", "uri", uri="string"))
    hub = make_hub(mcpServers={"m": converter}, capabilities={"fetch": {"sources": "auto", **own}})
    assert hub.requires("fetch").call("fetch", url=url).error_kind == "invalid_arguments"


def test_a_server_that_would_refuse_the_default_is_passed_over(make_hub):
    narrowed = {"properties": {"query": {"type": "string"}, "count": {"type": "integer", "maximum": 5}}}
    hub = make_hub(mcpServers={"narrow": having("n", brave_web_search={"inputSchema": narrowed}), "wide": BRAVE})
    hub.status(wait=20)
    assert hub.requires("internet_search").call("internet_search", query="otters").source == "wide.brave_web_search"


def test_a_package_can_add_mappings(make_hub, monkeypatch):
    class Point:
        def load(self):
            result = "{timezone: answer.arguments.zone, datetime: 'noon'}"
            return {
                "time": {
                    "sources": [{"package": "p", "tool": "clock", "args": {"zone": "{timezone}"}, "result": result}]
                }
            }

    monkeypatch.setitem(plugins.registered("mappings"), "mine", Point())
    known_capabilities.cache_clear()
    try:
        hub = make_hub(mcpServers={"s": having("s", clock=takes("", zone="string"))})
        assert hub.requires("time").call("time").structured == {"timezone": "UTC", "datetime": "noon"}
    finally:
        known_capabilities.cache_clear()


@pytest.mark.slow
def test_check_and_explain_say_what_cannot_work(tmp_path):
    files = {"one": having("one", read_text_file={}), "two": having("two", read={})}
    filtered = {"tool": "s.change", "args": {"text": "from:{sender} before:{before}"}}
    config = write_config(
        tmp_path,
        mcpServers={"old": DRIFTED, "s": server(settings={"overrides": {"ecko": {"name": "say"}}}), **files},
        capabilities={
            "internet_search": {"sources": "auto", "input": {"q": "string"}},
            "files": {"sources": ["one.*", "two.*"], "description": "Files."},
            "clean": {"input": {"sender": "string", "before": "string?"}, "sources": [filtered], "on_error": "next"},
            "look": {"sources": ["s.echo"], "sticky": True},
        },
    )
    found = json.loads(cli("check", "--json", "--config", config).stdout)
    for words in ("whenever 'before' is left out", "servers need 'query'", "no tool 'ecko'. Did you mean 'echo'?"):
        assert words in "\n".join(found["faults"])
    expected = (
        "old.tavily_search is passed over",
        "share no tool name",
        "on_error has no effect",
        "sticky has no effect",
    )
    for words in (*expected, "description has no effect"):
        assert words in "\n".join(found["advice"])
    explained = cli("explain", "files", "--config", config).stdout
    assert "share no tool name" in explained and "stands by" not in explained


@pytest.mark.slow
def test_suggest_pairs_tools_that_do_one_job_and_its_drafts_pass_check(tmp_path):
    config = tmp_path / "hub.yaml"
    servers = {
        "quotes": having(
            "quotes",
            get_stock_price=takes("Get the latest price of a stock.", "symbol", symbol="string", currency="string"),
            delete_watchlist=takes("Delete a watchlist of stocks.", "name", name="string"),
            search=takes("Search for companies that are listed on an exchange.", "query", query="string"),
        ),
        "market": having(
            "market",
            share_price=takes("The latest price of a stock or share.", "ticker", ticker="string"),
            create_watchlist=takes("Create a watchlist of stocks.", "name", name="string"),
        ),
        "wiki": NAMESAKE,
    }
    written = f"# My servers\nmcpServers: {json.dumps(servers)}\n"
    config.write_text(written)
    drafted = json.loads(cli("suggest", "--json", "--config", config).stdout)["capabilities"]
    assert [draft["sources"] for draft in drafted.values()] == [
        [
            {"tool": "quotes.get_stock_price", "keep": True},
            {"tool": "market.share_price", "args": {"ticker": "{symbol}"}},
        ]
    ]
    assert config.read_text() == written
    assert cli("suggest", "--write", "--config", config).returncode == 0
    assert config.read_text().startswith("# My servers\n")
    checked = cli("check", "--config", config)
    assert checked.returncode == 0 and "requisite-hub suggest" not in checked.stdout, checked.stdout


def test_check_names_a_known_server_that_has_renamed_its_tool(tmp_path):
    brave = {"brave_search_web": {}, "brave_local_search": {}, "brave_news_search": {}}
    servers = {
        "b": having("b", **brave),
        "f": having("f", get_page=takes("Fetches a URL from the internet.", "url", url="string")),
        "denied": server("d", tools=brave | {"brave_web_search": {}}, only=True, settings={"deny": ["*_web_search"]}),
    }
    config = write_config(tmp_path, mcpServers=servers)
    advice = json.loads(cli("check", "--json", "--config", config).stdout)["advice"]
    assert [line.partition(", but")[0] for line in advice if "passed over" in line] == [
        "b.brave_web_search is passed over for 'internet_search', as its server looks like "
        "@brave/brave-search-mcp-server",
        "f.fetch is passed over for 'fetch', as its server looks like mcp-server-fetch",
    ]
