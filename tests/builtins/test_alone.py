"""Each built-in as an MCP server of its own, driven by the official client."""

import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.support.builtins import put, site
from tests.support.hubs import NEW, OLD, free_port, listening, running, text_of, until

ALONE = [sys.executable, "-m", "requisite_hub_servers"]
ROOTED = ("filesystem", "git", "data", "shell")
OTHERS = ("python", "web", "weather", "internet_search", "calculator", "memory")


@pytest.mark.anyio
async def test_over_stdio(tmp_path):
    words = [*ALONE[1:], "filesystem", f"root={put(tmp_path, {'a.txt': 'one'})}", "write=true"]
    async with Client(StdioServerParameters(command=ALONE[0], args=words, env=dict(os.environ)), mode=OLD) as client:
        assert {"read", "list", "glob", "grep", "write", "edit"} <= {
            one.name for one in (await client.list_tools()).tools
        }
        assert text_of(await client.call_tool("read", {"path": "a.txt"})) == "one"


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize(
    ("words", "tool", "arguments", "expected"),
    [
        ("git root=.", "status", {}, "a.csv"),
        ("data root=.", "sql", {"path": "a.csv", "query": "SELECT sum(n) FROM data"}, "[[42]]"),
        ("shell root=. sandbox=false seconds=20", "shell", {"command": "ls"}, "a.csv"),
        ("python", "python", {"code": "6 * 7"}, "42"),
        ("memory consolidate=true", "consolidate", {}, '{"memories":[]}'),
        ('web allow_private=["127.0.0.1"]', "fetch", {"url": "URL/page"}, "# Hello"),
        ("weather geocoding_url=URL/places forecast_url=URL/none", "weather", {"city": "Oslo"}, "No place is called"),
        ("internet_search searxng_url=URL", "internet_search", {"query": "tea"}, "Oolong"),
    ],
)
async def test_each_of_the_others_answers_alone(words, tool, arguments, expected, tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=put(tmp_path, {"a.csv": "n\n40\n2\n"}), check=True)
    routes = {
        "/page": (200, {"Content-Type": "text/html"}, "<h1>Hello</h1>"),
        "/places": (200, {}, {"results": []}),
        "/search": (200, {}, {"results": [{"title": "Oolong", "url": "https://tea.example", "content": "A tea."}]}),
    }
    with site(routes) as near:
        given = [*ALONE[1:], *words.replace("URL", near.url).split()]
        command = StdioServerParameters(command=ALONE[0], args=given, env=dict(os.environ), cwd=tmp_path)
        async with Client(command, mode=NEW) as client:
            filled = {key: value.replace("URL", near.url) for key, value in arguments.items()}
            assert expected in text_of(await client.call_tool(tool, filled))


@pytest.mark.anyio
async def test_over_http():
    port = free_port()
    with running([*ALONE, "calculator", "--http", "--port", port]):
        until(lambda: listening(port), 60)
        async with Client(f"http://127.0.0.1:{port}/mcp", mode=NEW) as client:
            assert (await client.call_tool("calculator", {"expression": "6*7"})).structured_content["result"] == 42


@pytest.mark.parametrize(
    ("words", "message"),
    [(["git"], "needs a root"), (["data", "root=absent"], "not a folder"), (["data", "root=.", "rot=1"], "'root'")],
)
def test_a_wrong_start_says_why(words, message, tmp_path):
    ran = subprocess.run([*ALONE, *words], capture_output=True, text=True, input="", cwd=tmp_path)
    assert ran.returncode and message in ran.stderr and "Traceback" not in ran.stderr


def test_annotations_are_true_and_building_loads_nothing_heavy(tmp_path):
    """It only lists, so no service is asked."""
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    script = f"""
import sys
from requisite_hub import Hub
hub = Hub()
for name in ("filesystem", "git"):
    hub.add_server(name, builtin=name, write=True)
tools = hub.requires(*{ROOTED + OTHERS}).definitions
assert all(tool["outputSchema"] and tool["description"] for tool in tools)
for hint, value in (("readOnlyHint", False), ("destructiveHint", True), ("openWorldHint", True)):
    print(*sorted(tool["name"] for tool in tools if tool["annotations"][hint] is value and tool["name"] != "shell"))
heavy = {{"aiohttp", "ddgs", "html_to_markdown", "pydantic_monty", "regex", "mpmath", "sqlglot", "wcmatch"}}
print(*heavy & set(sys.modules))
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert ran.stdout.splitlines() == [
        "filesystem_edit filesystem_write git_branch git_commit memory_forget memory_remember web_post",
        "filesystem_edit filesystem_write memory_forget web_post",
        "internet_search weather web_fetch web_get web_post",
        "",
    ], ran.stderr
