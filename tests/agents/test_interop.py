"""Skills, other frameworks' tools, and logging."""

import io
import json
import logging
from http.server import BaseHTTPRequestHandler

import pytest

from requisite_hub import Agent, ConfigError, Permission, Skill, ToolError, configure_logging, tool
from requisite_hub._runtime import redaction
from requisite_hub.agents.interop import from_composio
from requisite_hub.testing import ScriptedModel, call
from tests.support import loopback


class NoteBookSkill(Skill):
    instructions = "Keep notes."

    def __init__(self):
        self.notes = []

    @tool
    def write(self, text: str) -> None:
        self.notes.append(text)

    @tool(permission=Permission.READ_ONLY)
    async def read(self) -> list[str]:
        return self.notes


class Shout(Skill):
    """Make it loud."""

    permission = Permission.READ_ONLY

    def run(self, text: str) -> str:
        return text.upper()


def test_skills_publish_their_tools_and_instruct_their_agent(make_hub):
    hub, book = make_hub(), NoteBookSkill()
    hub.add(Shout)
    (shout,) = hub.requires("shout").definitions
    assert (shout["description"], shout["annotations"]["readOnlyHint"]) == ("Make it loud.", True)
    model = ScriptedModel(call("note_book_write", text="a"), call("note_book_read"), "{result}")
    result = hub.add(Agent("a", model=model, tools=[book, Shout], instructions="Hi.")).run("go")
    assert (result.content, book.notes, result.messages[0].content) == ('["a"]', ["a"], "Hi.\n\nKeep notes.")
    with pytest.raises(ConfigError, match="has no tools"):
        hub.add(Skill())


def test_langchain_tools_and_toolkits_come_in(make_hub):
    from langchain_core import tools as langchain

    @langchain.tool
    def halve(n: int) -> float:
        """Halve a number."""
        if n % 2:
            raise langchain.ToolException("It is odd.")
        return n / 2

    class Kit(langchain.BaseToolkit):
        def get_tools(self):
            return [langchain.Tool("echo", lambda text: text, "Echo.", metadata={"readOnlyHint": True})]

    hub = make_hub()
    hub.add(Kit())
    tools = hub.requires("echo")
    assert tools.definitions[0]["annotations"] == {"readOnlyHint": True}
    (parameter,) = tools.definitions[0]["inputSchema"]["required"]
    assert tools.call("echo", {parameter: "hi"}).text == "hi"
    for halve.handle_tool_error in (False, True):
        model = ScriptedModel([call("halve", n=4), call("halve", n=3), call("halve")], "ok")
        good, odd, wrong = hub.add(Agent("a", model=model, tools=halve)).run("go").messages[2:5]
        assert (
            (good.content, odd.is_error) == ("2.0", True) and "It is odd." in odd.content and "Wrong" in wrong.content
        )


@pytest.mark.anyio
async def test_a_hubs_tools_go_out_to_langchain_and_openai(make_hub):
    from openai.types.chat import ChatCompletionFunctionToolParam
    from pydantic import TypeAdapter

    hub = make_hub()

    @hub.add
    def greet(name: str, config: str = "") -> str:
        """Greet."""
        if not name:
            raise ToolError("Nobody.")
        return f"Hi {name}{config}"

    tools = hub.requires("greet")
    (chained,) = tools.to_langchain()
    assert chained.invoke({"name": "Ada", "config": "!"}) == await chained.ainvoke({"name": "Ada!"}) == "Hi Ada!"
    failed = chained.invoke({"type": "tool_call", "id": "1", "name": "greet", "args": {"name": ""}})
    assert (failed.status, failed.content) == ("error", "Nobody.")
    (function,) = tools.to_openai()
    assert TypeAdapter(ChatCompletionFunctionToolParam).validate_python(function) == function
    assert function["function"]["parameters"]["required"] == ["name"]


@pytest.mark.slow
def test_composios_tools_come_in_through_its_sdk(make_hub, monkeypatch, tmp_path):
    monkeypatch.setenv("COMPOSIO_CACHE_DIR", str(tmp_path))
    from composio import Composio

    posted = []
    star = {
        "slug": "GITHUB_STAR",
        "name": "Star",
        "description": "Star a repository.",
        "input_parameters": {"type": "object", "properties": {"repo": {"type": "string"}}, "required": ["repo"]},
        "output_parameters": {},
        "tags": ["destructiveHint"],
        "version": "20260101_00",
        "toolkit": {"slug": "github", "name": "GitHub", "logo": ""},
    }

    class Handler(BaseHTTPRequestHandler):
        def reply(self, body):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.reply(star if "GITHUB_STAR" in self.path else {"items": [star]})

        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            found = posted[-1]["arguments"]["repo"] == "hub"
            self.reply({"successful": found, "data": {"stars": 1}, "error": None if found else "Not found."})

    with loopback.serving(Handler) as server:
        client = Composio(api_key="test", base_url=server.url, allow_tracking=False)
        tools, asked = from_composio(client, "ada", toolkits=["github"]), []
        model = ScriptedModel([call("GITHUB_STAR", repo="hub"), call("GITHUB_STAR", repo="x")], "ok")
        agent = make_hub().add(Agent("a", model=model, tools=tools, approve=lambda wanted: not asked.append(wanted)))
        good, bad = agent.run("go").messages[2:4]
    assert (good.content, bad.content, bad.is_error, len(asked)) == ('{"stars":1}', "Not found.", True, 2)
    assert (posted[0]["user_id"], posted[0]["version"]) == ("ada", "20260101_00")


def test_logging_as_json_lines_without_secrets(make_hub, monkeypatch):
    log, stream, hub = logging.getLogger("requisite_hub"), io.StringIO(), make_hub()
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
    redaction.remember("s3cret-value")

    @hub.add
    def breaks() -> None:
        raise RuntimeError("with s3cret-value\nand more")

    for _ in range(2):
        configure_logging(json_format=True, stream=stream)
    hub.requires().call("breaks")
    log.setLevel(logging.NOTSET)
    (line,) = [line for line in map(json.loads, stream.getvalue().splitlines()) if "exception" in line]
    assert (line["level"], line["message"]) == ("WARNING", "Tool breaks raised") and "with ***" in line["exception"]
    with pytest.raises(ConfigError, match="no log level"):
        configure_logging("loud")
