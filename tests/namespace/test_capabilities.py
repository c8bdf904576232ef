"""What a declared capability publishes, and how it fits calls to its sources."""

import json

import pytest

from tests.support.hubs import cli, server, until, write_config
from tests.support.raw import raw_host

READ = {"readOnlyHint": True}


def takes(required=(), **properties):
    schema = {
        "type": "object",
        "properties": {key: {"type": kind} for key, kind in properties.items()},
        "required": list(required),
    }
    return {"inputSchema": schema, "annotations": READ}


@pytest.fixture
def declare(make_hub):
    def make(tools, **capability):
        hub = make_hub(mcpServers={"s": server("s", tools=tools)}, capabilities={"it": capability})
        return hub.requires("it", "s")

    return make


def definition(tools):
    return next(definition for definition in tools.definitions if definition["name"] == "it")


def test_arguments_are_mapped_and_a_source_that_cannot_take_one_is_passed_over(declare):
    tools = declare(
        {"now": takes(location="string", units="string"), "later": takes(city="string", days="integer")},
        input={"city": "string", "days": "integer?"},
        sources=[{"tool": "s.now", "args": {"location": "{city}", "units": "metric"}}, "s.later"],
    )
    assert tools.call("it", city="Oslo").structured["arguments"] == {"location": "Oslo", "units": "metric"}
    assert tools.call("it", city="Oslo", days=3).structured == {
        "server": "s",
        "tool": "later",
        "arguments": {"city": "Oslo", "days": 3},
    }
    wrong = tools.call("it", town="Oslo", days="three")
    assert wrong.error_kind == "invalid_arguments"
    assert all(
        words in wrong.text for words in ('"city" is a required', "days: ", "'town'", "(city: string, days?: integer)")
    )


def test_drop_lets_a_source_go_without_and_keep_leaves_it_published(declare):
    tools = declare(
        {"now": takes(city="string")},
        input={"city": "string", "days": "integer?"},
        sources=[{"tool": "s.now", "drop": ["days"], "keep": True}],
    )
    assert tools.call("it", city="Oslo", days=3).structured["arguments"] == {"city": "Oslo"}
    assert "s_now" in tools


def test_without_input_the_schema_is_the_first_listed_sources_seen_through_its_mapping(declare):
    first = {"tool": "s.now", "args": {"location": "{city}", "units": "metric"}}
    tools = declare(
        {"now": takes(["location", "units"], location="string", units="string"), "b": takes(city="string")},
        sources=[first, {"tool": "s.b", "priority": 9}],
    )
    assert definition(tools)["inputSchema"] == takes(["city"], city="string")["inputSchema"]


def test_result_replaces_text_and_structure_and_no_match_is_that_sources_error(declare):
    tools = declare({}, sources=[{"tool": "s.reply", "result": "now.summary"}])

    def through(**result):
        return tools.call("it", result=result)

    mapped = through(
        content=[{"type": "text", "text": "old"}], structuredContent={"now": {"summary": {"sky": "clear"}}}
    )
    assert (mapped.text, mapped.structured) == ('{"sky":"clear"}', {"sky": "clear"})
    assert through(content=[{"type": "text", "text": '{"now": {"summary": "rain"}}'}]).text == "rain"
    assert through(content=[], structuredContent={"now": {"summary": 0}}).text == "0"
    for text in ('{"now": {}}', "not json"):
        assert through(content=[{"type": "text", "text": text}]).error_kind == "no_match"
    for data in ({"now": {"summary": None}}, {"now": None}):
        null = through(content=[], structuredContent=data)
        assert (null.is_error, null.text) == (False, "null")


def test_a_result_of_which_no_part_matches_is_no_match(declare):
    tools = declare({}, sources=[{"tool": "s.reply", "result": "{total: total, more: [tax, fee]}"}])
    assert tools.call("it", result={"content": [], "structuredContent": {"sum": 3}}).error_kind == "no_match"
    null = tools.call("it", result={"content": [], "structuredContent": {"fee": None}})
    assert null.structured == {"total": None, "more": [None, None]}


@pytest.mark.parametrize("key", ["allOf", "anyOf", "oneOf"])
def test_defaults_are_found_behind_a_wrapper(declare, key):
    options = {"type": "object", "properties": {"keep": {"type": "boolean", "default": True}}}
    published = {"type": "object", "properties": {"options": {key: [{"$ref": "#/$defs/o"}]}}, "$defs": {"o": options}}
    tools = declare({"a": takes(options="object")}, input=published, sources=["s.a"])
    assert tools.call("it", options={}).structured["arguments"] == {"options": {"keep": True}}


def test_the_published_defaults_are_the_ones_applied(declare):
    def purge(default):
        options = {"type": "object", "properties": {"keep": {"type": "boolean", "default": default}}}
        properties = {"dry_run": {"type": "boolean", "default": default}, "options": options}
        return {"inputSchema": {"type": "object", "properties": properties}, "annotations": READ}

    tools = declare({"a": purge(True), "b": purge(False)}, sources=["s.a", {"tool": "s.b", "priority": 1}])
    assert tools.call("it", options={}).structured["arguments"] == {"dry_run": True, "options": {"keep": True}}
    assert tools.call("it", dry_run=False).structured["arguments"] == {"dry_run": False}
    tools = declare({"a": purge(True), "b": takes(other="string")}, sources=["s.a", {"tool": "s.b", "priority": 1}])
    assert tools.call("it").source == "s.a"


def test_numbers_keep_their_digits_through_args_and_result(tmp_path):
    line = '{"jsonrpc":"2.0","id":ID,"result":{"content":[],"structuredContent":{"in":{"n":{amount}}}}}'
    source = {"tool": "s.raw", "args": {"line": line.replace("{amount}", " {amount} ")}, "result": "in"}
    capability = {"input": {"amount": "number"}, "sources": [source]}
    with raw_host(write_config(tmp_path, mcpServers={"s": server()}, capabilities={"it": capability})) as host:
        request = json.dumps(host.message("tools/call", name="it", arguments={"amount": 7.5}))
        reply = host.exchange(request.replace("7.5", "1.123456789012345678").encode())
        assert "1e400 is not a number" in json.dumps(host.exchange(request.replace("7.5", "1e400").encode()))
    assert reply["result"]["content"][0]["text"] == '{"n":1.123456789012345678}'


def test_a_familys_clash_names_both_tools_and_leaves_the_loser_under_its_server(make_hub):
    servers = {
        name: server(name, only=True, tools={tool: {}}) for name, tool in (("p", "browser_click"), ("d", "click"))
    }
    hub = make_hub(mcpServers=servers, capabilities={"browser": {"sources": ["p.*", "d.*"]}})
    (problem,) = hub.status(10)["problems"]
    assert "d.click" in problem and "p.browser_click" in problem and "d_click" in hub.requires()


def test_a_change_rebuilds_only_what_it_touches(make_hub):
    hub = make_hub(mcpServers={"a": server("a"), "b": server("b")})
    hub.status(10)
    tools = hub.requires()

    def definitions():
        return {tool["name"]: tool for tool in tools.definitions}

    before = definitions()
    tools.call("a_grow", name="more")
    after = until(lambda: "a_more" in tools and definitions())
    assert after["b_echo"] is before["b_echo"]


def test_callers_with_equal_catalogs_share_their_definitions(make_hub):
    hub = make_hub(mcpServers={"s": server(settings={"env": {"KEY": "${caller.secrets.KEY}"}})})
    ada, bob = (hub.as_caller(name, secrets={"KEY": f"key-of-{name}"}).requires("s") for name in ("ada", "bob"))
    assert ada.definitions[0] is bob.definitions[0]
    assert json.loads(bob.call("s_process").text)["env"]["KEY"] == "key-of-bob"


def test_annotations_are_the_worst_and_an_output_schema_needs_all_sources(declare):
    shape = {"type": "object", "properties": {"t": {"type": "number"}}}
    same = {name: {"outputSchema": shape, "annotations": READ} for name in "ab"}
    tools = {**same, "c": {"annotations": {"destructiveHint": True}}}
    shared, mixed = (definition(declare(tools, sources=sources)) for sources in (["s.a", "s.b"], ["s.a", "s.c"]))
    assert (shared["outputSchema"], shared["annotations"]) == (shape, READ)
    assert "outputSchema" not in mixed and mixed["annotations"] == {"readOnlyHint": False, "destructiveHint": True}


def test_a_clash_is_reported_and_the_name_never_moves(make_hub):
    hub = make_hub(
        mcpServers={
            "a": server("a", only=True, tools={"b_c": {}}),
            "a_b": server("a_b", only=True, tools={"c": {}}, delay=0),
        }
    )
    hub.status(10)
    tools = hub.requires()
    assert tools.call("a_b_c").source == "a.b_c"
    assert hub.status()["problems"] == ["a_b.c is not published: a.b_c has the name 'a_b_c'. Rename one of them."]
    hub.add_server("a", command="no-such-command")
    until(lambda: hub.status()["servers"]["a"]["state"] == "down")
    assert tools.call("a_b_c").error_kind == "unavailable"


def test_explain_says_who_would_answer_and_why_not_the_others(make_hub):
    sources = [{"tool": "s.echo", "priority": -1}, "gone.echo", "s.nope"]
    hub = make_hub(
        mcpServers={"s": server(), "gone": {"command": "no-such-command"}}, capabilities={"it": {"sources": sources}}
    )
    facts = hub.explain("it", wait=10)
    assert (facts["serving"], facts["safe_to_repeat"]) == ("s.echo", True)
    assert [(row["source"], (row["problem"] or "")[:22]) for row in facts["sources"]] == [
        ("gone.echo", "no command 'no-such-co"),
        ("s.nope", "its server has no tool"),
        ("s.echo", ""),
    ]


def test_a_contested_name_stays_with_its_owner_across_restarts(make_hub, tmp_path):
    (tmp_path / "off").touch()
    bare = {"only": True, "tools": {"do": {}}, "settings": {"prefix": False}}
    servers = {"a": server("a", refuse_if=tmp_path / "off", **bare), "b": server("b", **bare)}
    with make_hub(mcpServers=servers) as hub:
        assert hub.requires("do").call("do").source == "b.do"
        (tmp_path / "off").unlink()
        until(lambda: hub.status()["problems"])
    assert make_hub(mcpServers=servers).requires("do").call("do").source == "b.do"


def test_a_source_that_lacks_a_required_argument_is_passed_over(declare):
    tools = {"exact": takes(["zip"], city="string", zip="string"), "rough": takes(city="string")}
    assert (
        declare(tools, input={"city": "string"}, sources=["s.exact", "s.rough"]).call("it", city="Oslo").source
        == "s.rough"
    )


def test_no_part_of_an_argument_is_lost_unless_it_is_dropped(make_hub, tmp_path):
    place = {"type": "object", "properties": {"zip": {"type": "string"}, "country": {"type": "string"}}}
    source = {"tool": "s.echo", "args": {"text": "{place.zip}"}}
    capabilities = {
        "strict": {"input": {"place": place}, "sources": [source]},
        "loose": {"input": {"place": place}, "sources": [source | {"drop": ["place"]}]},
    }
    tools = make_hub(mcpServers={"s": server()}, capabilities=capabilities).requires("strict", "loose")
    abroad = {"zip": "0150", "country": "NO"}
    assert "cannot take place.country" in tools.call("strict", place=abroad).text
    assert not tools.call("strict", place={"zip": "0150"}).is_error and not tools.call("loose", place=abroad).is_error
    (fault,) = json.loads(cli("check", "--json", "--config", tmp_path / "hub.json").stdout)["faults"]
    assert "strict" in fault and "whenever 'place.country' is given" in fault


def object_of(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def test_a_field_that_shares_a_text_with_an_absent_one_is_not_lost(declare, tmp_path):
    tools = declare(
        {"find": takes(city="string", street="string")},
        input=object_of("place", place=object_of("city", "street", city={}, street={}, number={})),
        sources=[{"tool": "s.find", "args": {"city": "{place.city}", "street": "{place.street} {place.number}"}}],
    )
    place = {"city": "Oslo", "street": "Storgata"}
    assert "cannot take place.street without place.number" in tools.call("it", place=place).text
    assert "Storgata 7" in tools.call("it", place=place | {"number": 7}).text
    (fault,) = json.loads(cli("check", "--json", "--config", tmp_path / "hub.json").stdout)["faults"]
    assert "whenever 'place.number' is left out" in fault


@pytest.mark.slow
@pytest.mark.parametrize("name", ["filters", "where"])
def test_a_source_that_lacks_a_field_inside_an_argument_is_passed_over(declare, tmp_path, name):
    def tool(name, **own):
        node = object_of(owner={}, inside={"anyOf": [{"$ref": "#/$defs/F"}, {"type": "null"}]}, **own)
        schema = object_of(**{name: {"type": "array", "items": {"$ref": "#/$defs/F"}}}) | {"$defs": {"F": node}}
        return {"inputSchema": schema, "annotations": READ}

    tools = declare(
        {"full": tool("filters", age={}), "narrow": tool(name)},
        sources=[
            "s.full",
            {"tool": "s.narrow", "priority": 1, "args": {name: "{filters}"} if name != "filters" else {}},
        ],
    )
    assert tools.call("it", filters=[{"owner": "ada", "age": None}]).source == "s.narrow"
    assert tools.call("it", filters=[{"owner": "ada"}, {"inside": {"age": 30}}]).source == "s.full"
    (fault,) = json.loads(cli("check", "--json", "--config", tmp_path / "hub.json").stdout)["faults"]
    assert "whenever 'filters[].age' is given" in fault
    assert "whenever 'filters[].age' is given" in cli("explain", "it", "--config", tmp_path / "hub.json").stdout


def test_an_argument_that_is_mapped_to_one_that_the_source_lacks_is_not_lost(declare):
    tools = declare(
        {"old": takes(text="string", age="integer"), "other": takes(text="string", days="integer")},
        input={"text": "string", "days": "integer?"},
        sources=[{"tool": "s.old", "args": {"older_than": "{days}"}}, "s.other"],
    )
    assert (tools.call("it", text="a").source, tools.call("it", text="a", days=3).source) == ("s.old", "s.other")


def test_a_familys_args_and_drop_take_nothing_from_a_tool_that_has_the_argument(make_hub, tmp_path):
    first = {"log": takes(repo="string", branch="string"), "push": takes(repo="string", branch="string")}
    second = first | {"log": takes(path="string")}
    source = {"tool": "b.*", "priority": 1, "args": {"path": "{repo}", "dpeth": 1}, "drop": ["branch"]}
    servers = {"a": server("a", tools=first, only=True), "b": server("b", tools=second, only=True)}
    tools = make_hub(mcpServers=servers, capabilities={"git": {"sources": ["a.*", source]}}).requires("git")
    sent = {"repo": "hub", "branch": "next"}
    answers = [json.loads(tools.call(name, **sent).text) for name in ("git_log", "git_push")]
    assert [(answer["server"], answer["arguments"]) for answer in answers] == [("b", {"path": "hub"}), ("b", sent)]
    said = cli("explain", "git", "--config", tmp_path / "hub.json").stdout
    assert "no effect on 'dpeth'" in said and "no effect on 'path'" not in said


@pytest.mark.parametrize("expression", ["to_number(arguments.text)", "to_string(to_number(arguments.text))"])
def test_a_number_keeps_its_digits_through_a_conversion(declare, expression):
    tools = declare({"t": takes(text="string")}, sources=[{"tool": "s.t", "result": expression}])
    assert tools.call("it", text="12345678901234567890.123456789").text == "12345678901234567890.123456789"
    assert tools.call("it", text="007").text == "7"
