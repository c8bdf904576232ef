"""`hub_code`: a program's calls take the one path, and only its output reaches the model."""

import asyncio
import json

import pytest

from requisite_hub import Agent, Permission, tool
from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Raw, encode
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.policy import code
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import journal, server, write_config
from tests.support.raw import raw_host

pytest.importorskip("pydantic_monty")
DANGEROUS = {"wipe": {"annotations": {"destructiveHint": True}}, "read": {"annotations": {"readOnlyHint": True}}}


@pytest.fixture
def program(make_hub, tmp_path):
    def make(approve=None, limits=None, capabilities=None, **profile):
        hub = make_hub(
            mcpServers={
                "s": server("s", tools=DANGEROUS, journal=tmp_path / "journal"),
                "gone": {"command": "nothing"},
            },
            profiles={"p": {"code": True, **profile}},
            profile="p",
            approve=approve,
            limits=limits or {},
            capabilities=capabilities or {},
        )
        hub.status(10)
        return lambda text: hub.requires().call("hub_code", code=text)

    return make


def test_it_gives_what_is_printed_and_the_last_expression(program):
    result = program()(
        "import asyncio\n"
        "blob, found = await asyncio.gather(call('s_blob', size=100000), call('s_read', {'a-b': 1}, name='x'))\n"
        "print(len(blob))\n"
        "found['arguments']"
    )
    assert (result.is_error, result.text) == (False, '100000\n{"a-b":1,"name":"x"}')


def test_an_error_raises_and_a_failure_lists_the_writes_already_made(program):
    run = program(deny=["s_count"])
    assert (
        run("try:\n  await call('s_echo', then='fail')\nexcept RuntimeError as e:\n  print(e)").text
        == "s_echo: s failed\n"
    )
    result = run("await call('s_change', text='one')\nawait call('s_echo')\nawait call('s_count')")
    assert result.is_error and "Unknown tool 's_count'" in result.text
    assert result.text.endswith('Do not make them again:\n- s_change {"text":"one"}: done')
    assert run("await call('s_change', then='die')").text.endswith(": outcome unknown")


@pytest.mark.parametrize("yes", [True, False])
def test_a_dangerous_call_is_asked_about(program, tmp_path, yes):
    asked = []
    result = program(lambda approval: asked.append(approval.tool) or yes)("await call('s_wipe', all=True)")
    assert (asked, result.is_error, len(journal(tmp_path / "journal", "wipe"))) == (["s_wipe"], not yes, int(yes))


@pytest.mark.slow
def test_a_question_to_a_new_era_host_does_not_run_the_program_again(tmp_path):
    servers = {"s": server("s", tools=DANGEROUS, journal=tmp_path / "journal")}
    config = write_config(tmp_path, mcpServers=servers, profiles={"p": {"code": True}})
    with raw_host(config, "stdio", "--profile", "p", new=True, capabilities={"elicitation": {}}) as host:
        request = {"name": "hub_code", "arguments": {"code": "n = await call('s_count')\nawait call('s_wipe')\nn"}}
        asking = host.result("tools/call", **request)
        answers = {key: {"action": "accept", "content": {}} for key in asking["inputRequests"]}
        result = host.result("tools/call", **request, requestState=asking["requestState"], inputResponses=answers)
    assert result["content"][0]["text"] == "1" and len(journal(tmp_path / "journal", "call")) == 2


def test_a_notice_goes_to_the_model_and_not_into_the_program(program):
    result = program(capabilities={"it": {"sources": ["gone.change", "s.change"]}})("await call('it')")
    assert result.text == "changed by s" and "standby s.change" in result.notice


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("while True: pass", "time limit"),
        ("x = 'a' * 2**29", "memory"),
        ("for _ in range(9): await call('s_echo')", "may make 3 calls"),
        ("await call('s_echo', then='hang')", "after 0.5 s"),
        ("open('/etc/hostname').read()", "Error"),
        ("x = [0]\nfor _ in range(60): x = [x, x]\nawait call('s_read', x=x)", "may have"),
    ],
)
def test_a_program_is_held_to_its_limits(program, monkeypatch, text, words):
    monkeypatch.setattr(code, "SECONDS", 0.3)
    monkeypatch.setattr(code, "CALLS", 3)
    result = program(limits={"timeout": 0.5} if "hang" in text else None)(text)
    assert result.is_error and words in result.text


def test_long_output_is_cut_and_says_so(program):
    result = program()("print('x' * 10**6)")
    assert len(result.text) < code.OUTPUT + 100 and "is cut" in result.text


def test_search_gives_short_signatures_and_the_whole_tool_by_its_name(tmp_path):
    wide = {f"option_{n}": {"type": "string", "description": "Long. " * 5} for n in range(40)}
    schema = {"type": "object", "properties": {**wide, "ids": {"type": "array", "items": {"type": "integer"}}}}
    tools = {
        f"report_{n}": {"description": 'Makes a "report" 报告. ' * 60, "inputSchema": schema | {"required": ["ids"]}}
        for n in range(9)
    }
    config = write_config(
        tmp_path, mcpServers={"s": server("s", tools=tools)}, profiles={"p": {"search": True, "code": True}}
    )
    with raw_host(config, "stdio", "--profile", "p") as host:
        assert {"hub_search", "hub_code"} <= host.tools().keys()
        found = host.call("hub_search", query="report")
        exact = host.call("hub_search", query="s_report_3")["structuredContent"]["tools"]
    assert len(json.dumps(found, ensure_ascii=False, separators=(",", ":")).encode()) < 6000
    first = found["structuredContent"]["tools"][0]
    assert (
        first["signature"].startswith(f"{first['name']}(ids: list, option_0?: str")
        and "…) -> str" in first["signature"]
    )
    assert [tool["inputSchema"]["required"] for tool in exact] == [["ids"]]


def test_an_agent_has_it_for_its_own_tools():
    @tool(permission=Permission.READ_ONLY)
    def double(number: int) -> str:
        return str(2 * number)

    model = ScriptedModel(call("hub_code", code="[int(await call('double', number=n)) for n in (1, 2)]"), "{result}")
    assert Agent("a", model=model, tools=[double], code=True).run("Go").content == "[2,4]"


def answering(result):
    """Runs a program whose every call is a write with this result. Returns its result, and what was sent."""

    async def run(text):
        sent = []

        async def send(name, arguments):
            sent.append(encode(arguments).decode())
            await asyncio.sleep(0.01)
            return Result(dict(result))

        outcome = await code.Program(send, lambda name: True).run(text, CallContext(), 30)
        await asyncio.sleep(0.05)  # Whatever is sent too late is noted as well.
        return outcome, sent

    return lambda text: portal.run(run(text))


def test_a_program_passes_long_decimals_on_with_their_digits_or_not_at_all():
    run = answering({"structuredContent": Raw(b'{"owed":-1.123456789012345678,"wei":1.000000000000000001}')})
    result, sent = run("r = await call('a')\nawait call('b', x=[r['owed'], 2.718281828459045235360, 0.5])\nr['owed']")
    assert (result.text, sent[1]) == (
        "-1.123456789012345678",
        '{"x":[-1.123456789012345678,2.718281828459045235360,0.5]}',
    )
    result, sent = run("await call('b', x=(await call('a'))['wei'])")
    assert "1.0 may stand for 1.000000000000000001" in result.text and sent == ["{}"]


def test_a_program_gets_every_block_of_an_answer():
    blocks = [
        {"type": "text", "text": "Downloaded."},
        {"type": "resource", "resource": {"uri": "repo://a", "text": "The file."}},
        {"type": "resource_link", "uri": "repo://b", "name": "b"},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
    ]
    result, _ = answering({"content": blocks})("await call('a')")
    assert result.text.startswith("Downloaded.\nThe file.\nrepo://b\n[image/png: only a direct call")


@pytest.mark.parametrize(
    ("ending", "words"), [("'All done'", "needs await"), ("import asyncio\nawait asyncio.gather(*calls)", "Refused")]
)
def test_every_write_that_is_made_is_listed_however_the_program_ends(ending, words):
    run = answering({"content": [{"type": "text", "text": "Refused"}], "isError": True})
    result, sent = run(f"calls = [call('a', n=n) for n in range(200)]\n{ending}")
    assert result.error_kind == "program_failed" and words in result.text
    assert result.text.count("\n- a ") == len(sent)


def test_a_mapped_result_keeps_its_type(program):
    run = program(capabilities={"it": {"sources": [{"tool": "s.reply", "result": "n"}]}})
    values = "[await call('it', result={'content': [], 'structuredContent': {'n': n}}) for n in (3, [1], None, '3')]"
    assert run(values).text == '[3,[1],null,"3"]'
