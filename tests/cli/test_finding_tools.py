"""What a host's model is told about the tools behind the hub."""

from pathlib import Path

from tests.support.host_files import command, save
from tests.support.hubs import server
from tests.support.raw import raw_host

CODEX = {"io.modelcontextprotocol/clientInfo": {"name": "codex-mcp-client", "version": "1"}}


def checked(**config):
    path = save(Path.cwd() / "hub.json", config)
    command("check", "--config", path)
    return path


def test_the_instructions_name_everything_first_and_share_the_cap_without_losing_a_word():
    texts = {f"s{n}": " ".join(f"s{n}w{word}😀" for word in range(300)) for n in range(3)} | {"brief": "All of it."}
    servers = {name: server(name, instructions=text) for name, text in texts.items()} | {"silent": server()}
    with raw_host(checked(mcpServers=servers)) as host:
        text = host.greeting["instructions"]
    assert text.splitlines()[0] == "Tools for: s0, s1, s2, brief, silent."
    shown = text.encode("utf-16-le")[: 2 * 4096].decode("utf-16-le", "ignore")
    assert "# brief\n\nAll of it." in shown
    shares = [shown.count(f"s{n}w") for n in range(3)]
    assert 130 < min(shares) <= max(shares) < min(shares) + 5
    assert set(" ".join(texts.values()).split()) <= set(text.split())


def test_only_codex_gets_each_tools_name_in_words():
    tools = {"git_diff": {"description": "Shows changes."}}
    with raw_host(checked(mcpServers={"git": server(tools=tools, only=True)}), new=True) as host:
        assert host.tools()["git_diff"]["description"] == "Shows changes."
        listed = {tool["name"]: tool for tool in host.result("tools/list", _meta=CODEX)["tools"]}
        assert listed["git_diff"]["description"] == "git diff: Shows changes."
        assert host.result("server/discover", _meta=CODEX)["instructions"] == "Tools for: git_*."


def test_the_search_tools_are_never_deferred_and_carry_large_results_whole():
    tools = {"dump": {"_meta": {"anthropic/maxResultSizeChars": 200_000}}}
    path = checked(mcpServers={"db": server(tools=tools, only=True)}, profiles={"small": {"search": True}})
    with raw_host(path, "stdio", "--profile", "small") as host:
        listed = host.tools()
        assert host.greeting["instructions"] == "Tools for: db. Find them with hub_search."
    assert listed["hub_search"]["_meta"] == {"anthropic/alwaysLoad": True}
    assert listed["hub_call"]["_meta"] == {"anthropic/alwaysLoad": True, "anthropic/maxResultSizeChars": 200_000}
