"""`hub_search`, `hub_read` and `hub_call`."""

import json

import pytest

from requisite_hub import Agent, CapabilityError, Permission, tool
from requisite_hub._runtime.codec import encode
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import NEW, OLD, full_server, host, server, text_of, until, write_config
from tests.support.knowledge import embedding_host

READS = {"annotations": {"readOnlyHint": True}}
TOOLS = {
    "getPullRequest": {"description": "Details of one.", **READS},
    "forecast": {"description": "查询城市的天气预报", **READS},
    "precipitation": {"description": "Millimetres expected.", **READS},
    "create_directory": {"description": "At a path."},
    "drop_table": {"description": "Destroys a table.", "annotations": {"destructiveHint": True}},
    "payroll": {"description": "Salaries of the staff.", **READS},
    "odd": {"description": None, "inputSchema": {"type": "object", "properties": {"anything": True}}},
}
CONFIG = {
    "mcpServers": {"kit": server(tools=TOOLS, only=True)},
    "profiles": {"small": {"search": True, "deny": ["kit_payroll"]}, "wide": {"search": True}},
}


def found(tools, query, **options):
    return [each["name"] for each in tools.call("hub_search", query=query, **options).structured["tools"]]


def ranking(tools, query="rain"):
    return tools.call("hub_search", query=query).meta["requisite-hub/ranking"]


@pytest.mark.anyio
@pytest.mark.parametrize(("transport", "era"), [("stdio", OLD), ("http", NEW)])
async def test_a_host_finds_a_tool_and_calls_it(tmp_path, transport, era):
    async with host(write_config(tmp_path, **CONFIG), transport, era, "--profile", "small") as client:
        listed = {each.name: each.annotations.read_only_hint for each in (await client.list_tools()).tools}
        assert listed == {"hub_search": True, "hub_read": True, "hub_call": False, "hub_status": True}
        [best] = (await client.call_tool("hub_search", {"query": "pull requests"})).structured_content["tools"]
        assert (best["name"], best["description"], best["readOnly"]) == ("kit_getPullRequest", "Details of one.", True)
        assert best["inputSchema"]["type"] == "object"
        result = await client.call_tool("hub_read", {"name": best["name"], "arguments": {"number": 7}})
        assert not result.is_error
        assert '"number": 7' in text_of(result)


@pytest.mark.anyio
@pytest.mark.parametrize("era", [OLD, NEW])
async def test_the_host_is_asked_before_a_dangerous_call(tmp_path, era):
    from mcp.types import ElicitResult

    answers = ["decline", "accept"]

    async def person(context, question):
        assert "kit_drop_table" in question.message
        return ElicitResult(action=answers.pop(0), content={})

    config = write_config(tmp_path, **CONFIG)
    async with host(config, "stdio", era, "--profile", "small", elicitation_callback=person) as client:
        assert [(await client.call_tool("hub_call", {"name": "kit_drop_table"})).is_error for _ in "12"] == [
            True,
            False,
        ]


def test_keywords_cope_with_chinese_synonyms_and_names(make_hub):
    tools = make_hub(profile="small", **CONFIG).requires()
    assert found(tools, "北京明天的天气") == ["kit_forecast"]
    assert found(tools, "make a new folder") == found(tools, "创建目录") == ["kit_create_directory"]
    assert found(tools, "KIT_ODD", limit=2)[0] == "kit_odd"
    assert len(found(tools, "kit", limit=3)) == 3
    assert found(tools, "") == found(tools, "zebra's \"(*") == []
    assert tools.call("hub_search", query=7).error_kind == "invalid_arguments"


def test_search_and_calls_keep_to_the_profile(make_hub):
    hub = make_hub(**CONFIG)
    small, wide = (hub.as_caller("ada", profile=name).requires() for name in ("small", "wide"))
    assert (found(wide, "salaries"), found(small, "salaries")) == (["kit_payroll"], [])
    for way in ("hub_read", "hub_call"):
        assert not wide.call(way, name="kit_payroll").is_error
        assert small.call(way, name="kit_payroll").error_kind == "unknown_tool"
        assert small.call(way, name="hub_call", arguments={"name": "kit_odd"}).error_kind == "unknown_tool"
    assert small.call("hub_read", name="kit_create_directory").error_kind == "not_read_only"
    assert not small.call("hub_call", name="kit_create_directory").is_error
    assert small.call("hub_call", name="kit_drop_table").error_kind == "denied"
    with pytest.raises(CapabilityError, match="Unknown tool"):
        hub.requires().call("hub_search", query="salaries")


@pytest.mark.slow
def test_hub_read_refuses_a_tool_that_is_listed_while_it_waits(make_hub):
    late = {"mcpServers": {"kit": server(tools=TOOLS, only=True, delay=6)}}
    assert make_hub(profile="small", **CONFIG | late).requires().call("hub_read", name="kit_odd").is_error


def test_search_follows_the_list(make_hub):
    hub = make_hub(profile="small", **CONFIG)
    tools = hub.requires()
    assert found(tools, "bake bread") == []
    hub.add(tool(lambda: "done", name="bakeBread"))
    assert found(tools, "bake bread") == ["bakeBread"]
    hub.add_server("kit", **server(tools={"fresh": {}}, only=True))
    until(lambda: found(tools, "kit") == ["kit_fresh"])


def test_the_list_stays_small_however_many_tools_there_are(make_hub):
    hub = make_hub(profile="small", profiles={"small": {"search": True}})
    for number in range(150):
        hub.add(tool(lambda: "", name=f"capability_number_{number}"))
    model = ScriptedModel("done")
    Agent("a", model=model, tools=hub.requires(), search=True).run("Hello")
    shown = json.dumps(list(model.requests[0].tools))
    assert "capability_number_0, " in shown
    assert len(shown) < 4000


def test_an_agent_searches_its_own_scope(make_hub):
    @tool(permission=Permission.READ_ONLY)
    def staff_count() -> int:
        return 12

    model = ScriptedModel(call("hub_search", query="staff"), call("hub_read", name="staff_count"), "{result}")
    agent = make_hub(**CONFIG).add(Agent("a", model=model, tools=[staff_count], search=True).requires("kit_forecast"))
    assert agent.run("How many?").content == "12"
    assert {each["name"] for each in model.requests[0].tools} - {"hub_artifact"} == {
        "hub_call",
        "hub_read",
        "hub_search",
    }
    assert [each["name"] for each in json.loads(model.requests[1].messages[-1].content)["tools"]] == ["staff_count"]


def test_embeddings_come_in_the_background_and_are_kept(make_hub):
    with embedding_host() as near:
        config = {**CONFIG, "providers": near.providers, "tool_search": {"embeddings": "near:m"}}
        near.open.clear()
        tools = make_hub(profile="small", **config).requires()
        until(lambda: near.requests, 60)
        assert not tools.call("hub_call", name="kit_odd").is_error
        assert (found(tools, "umbrella"), ranking(tools)) == ([], "keywords")
        near.open.set()
        until(lambda: ranking(tools) == "hybrid")
        assert found(tools, "umbrella")[0] == "kit_precipitation"

        near.texts.clear()
        again = make_hub(profile="small", **config).requires()
        until(lambda: ranking(again) == "hybrid")
        assert not [text for text in near.texts if "kit" in text]


def test_a_failing_embedder_is_reported_and_keywords_go_on(make_hub):
    with embedding_host() as near:
        near.failures = [400] * 10
        hub = make_hub(profile="wide", **CONFIG, providers=near.providers, tool_search={"embeddings": "near:m"})
        tools = hub.requires()
        assert "keywords alone" in until(lambda: hub.status()["problems"], 60)[0]
        assert found(tools, "pull request") == ["kit_getPullRequest"]
        assert sum(body["input"] != ["test"] for _, _, body in near.requests) == 1  # The embedder's own probe aside.


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("era", [OLD, NEW])
async def test_a_servers_question_reaches_the_host_through_hub_call(tmp_path, era):
    from mcp.types import ElicitResult

    async def person(context, question):
        return ElicitResult(action="accept", content={"who": "Ada"})

    servers = {name: full_server(name, name) for name in ("old", "new")}
    schema = {"type": "object", "properties": {"who": {"type": "string"}}}
    form = {"method": "elicitation/create", "params": {"mode": "form", "message": "Who?", "requestedSchema": schema}}
    config = write_config(tmp_path, **CONFIG | {"mcpServers": servers})
    async with host(config, "stdio", era, "--profile", "small", elicitation_callback=person) as client:
        for name in servers:
            result = await client.call_tool("hub_call", {"name": f"{name}_ask", "arguments": form})
            assert json.loads(text_of(result))["content"] == {"who": "Ada"}


def test_a_value_in_a_query_finds_the_tool_for_its_kind(make_hub):
    described = {"a": "Takes a URL.", "b": "Takes a file.", "c": "Takes a time.", "d": "Takes an email address."}
    kit = server(tools={name: {"description": text} for name, text in described.items()}, only=True)
    tools = make_hub(profile="wide", mcpServers={"kit": kit}, profiles=CONFIG["profiles"]).requires()
    queries = "see https://example.com/a.html", "see src/notes.txt.", "at 3pm", "ask ada@example.org", "see 1.25"
    assert [found(tools, query) for query in queries] == [["kit_a"], ["kit_b"], ["kit_c"], ["kit_d"], []]


def test_results_stay_small_and_a_name_gives_the_whole_tool(make_hub):
    options = {f"option_{n}": {"type": "string", "description": "Long. " * 9} for n in range(40)}
    schema = {"type": "object", "properties": {**options, "ids": {"type": "array"}}, "required": ["ids"]}
    wide = {"description": 'Makes a "report" 报告. ' * 90, "inputSchema": schema}
    small = {"description": "A report.", "inputSchema": {"type": "object", "properties": {"of": {"enum": ["a"]}}}}
    tools = {"report": small, **{f"report_{n}": wide for n in range(9)}}
    servers = {"s": server("s", tools=tools, only=True)}
    search = make_hub(mcpServers=servers, profiles={"p": {"search": True}}, profile="p").requires()
    result = search.call("hub_search", query="report")
    assert len(encode(result.to_dict())) < 6000 and len(result.structured["tools"]) == 5
    for shown in search.call("hub_search", query="report", limit=10).structured["tools"]:
        if shown["name"] == "s_report":
            assert shown == {"name": "s_report", **small, "readOnly": False}
        else:
            assert shown["shortened"] and shown["inputSchema"]["required"] == ["ids"]
            assert shown["description"].startswith('Makes a "report"')
    named = search.call("hub_search", query="s_report_3").structured["tools"][0]
    assert named == {"name": "s_report_3", **wide, "readOnly": False}
