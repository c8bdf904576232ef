import json
from pathlib import Path

import pytest

from requisite_hub.config.hosts import HOSTS
from tests.support.host_files import command, save
from tests.support.hubs import journal, server

FORECAST = {
    "inputSchema": {
        "type": "object",
        "properties": {"location": {"type": "string"}, "units": {"enum": ["metric", "imperial"]}},
        "required": ["location"],
    },
    "outputSchema": {"type": "object", "properties": {"summary": {"type": "string"}}},
}


def check(code=1, **config):
    return json.loads(command("check", "--json", "--config", save(Path.cwd() / "hub.json", config), code=code))


def meteo(**options):
    return server("meteo", tools={"forecast": FORECAST}, only=True, **options)


def weather(*sources, **keys):
    return {"input": {"city": "string"}, "sources": sources, **keys}


def test_a_sound_config_passes_and_shows_the_cost_of_its_tools(tmp_path):
    source = {"tool": "m.forecast", "args": {"location": "{city}", "units": "metric"}, "result": "summary"}
    wordy = server("w", tools={"t": {"description": "word " * 800}}, only=True)
    report = check(
        0, mcpServers={"m": meteo(journal=tmp_path / "journal"), "w": wordy}, capabilities={"weather": weather(source)}
    )
    assert (report["faults"], report["advice"]) == ([], [])
    assert [row["tools"] for row in report["servers"]] == [1, 1]
    assert report["servers"][0]["tokens"] < 100 < 1000 < report["servers"][1]["tokens"] < 1100
    assert not journal(tmp_path / "journal", "call")


def test_each_wrong_mapping_gets_one_line():
    sent = {"location": "{city}"}
    cases = {
        "Did you mean 'forecast'": weather("m.forcast"),
        "no argument 'cty'. Did you mean 'city'": weather({"tool": "m.forecast", "args": {"location": "{cty}"}}),
        "Did you mean 'location'": weather({"tool": "m.forecast", "args": {"locaton": "{city}"}}),
        "needs 'location'": weather({"tool": "m.forecast", "drop": "city"}),
        "whenever 'days' is given": weather(
            {"tool": "m.forecast", "args": sent}, input={"city": "string", "days": "integer?"}
        ),
        "would refuse this value": weather({"tool": "m.forecast", "args": sent | {"units": "si"}}),
        "as string and would get integer": weather({"tool": "m.forecast", "args": sent}, input={"city": "integer"}),
        "Did you mean 'summary'": weather({"tool": "m.forecast", "args": sent, "result": "sumary"}),
        "matches no tool": {"sources": ["m.get_*"]},
    }
    capabilities = {f"c{index}": capability for index, capability in enumerate(cases.values())}
    faults = check(mcpServers={"m": meteo()}, capabilities=capabilities)["faults"]
    for name, words, fault in zip(capabilities, cases, faults, strict=True):
        assert words in fault
        assert fault.startswith(f"{Path.cwd() / 'hub.json'}:")
        assert f"capabilities.{name}.sources.0" in fault


def test_servers_imports_keys_and_names():
    servers = {
        "gone": {"command": "no-such-command"},
        "unset": {"command": "x", "env": {"KEY": "${NOT_SET}"}},
        "bare": server("bare", tools={"a.b": {}}, only=True, settings={"prefix": False}),
    }
    agents = {"keyless": {"model": "anthropic:claude-sonnet-5-6", "requires": ["nothing_has_this"]}}
    faults = check(mcpServers=servers, agents=agents, **{"import": "./gone.json"})["faults"]
    expected = ["gone.json", "no-such-command", "NOT_SET", "nothing supplies", "ANTHROPIC_API_KEY", "'a.b'"]
    assert all(words in fault for words, fault in zip(expected, faults, strict=True)), faults


def test_a_lazy_server_is_really_started(tmp_path):
    servers = {"m": meteo(refuse_if=tmp_path / "broken", settings={"lazy": True})}
    check(0, mcpServers=servers)
    (tmp_path / "broken").touch()
    assert "mcpServers.m" in check(mcpServers=servers)["faults"][0]


def test_advice_is_no_fault():
    many = server("many", tools={f"t{number}": {} for number in range(90)}, only=True, settings={"deny": "typo"})
    twins = {
        name: server(name, tools={tool: {}}, only=True) for name, tool in (("a", "get_tide_times"), ("b", "tideTimes"))
    }
    sources = [{"tool": f"{name}.forecast", "args": {"location": "{city}"}} for name in "mn"]
    advice = check(
        0,
        mcpServers={"m": meteo(), "n": meteo(), "many": many, **twins},
        capabilities={"weather": weather(*sources)},
        providers={"local": {"base_url": "http://127.0.0.1:1/v1"}},
        agents={"helper": {"model": "local:m", "requires": ["a"]}},
    )["advice"]
    expected = [
        "'typo' matches no tool",
        "may call a.get_tide_times",
        "Cursor takes 80",
        "safe_to_repeat",
        '"b.tideTimes"',
    ]
    assert all(words in line for words, line in zip(expected, advice, strict=True)), advice


@pytest.mark.parametrize(("arguments", "words"), [((), "requisite-hub init"), (("--config", "bad.yaml"), "bad.yaml:2")])
def test_a_config_that_does_not_load_is_a_fault(arguments, words):
    save(Path("bad.yaml"), "name: a\nmodles: []\n")
    assert words in command("check", *arguments, code=1)


def installed(host, config, *options):
    entry = {"command": "requisite-hub", "args": ["serve", "--config", str(Path.cwd() / config), *options]}
    save(HOSTS[host].file(), {HOSTS[host].key: {"hub": entry | {"env": {"REQUISITE_HUB_HOST": host}}}})


def test_it_judges_by_the_hosts_in_use():
    tools = {f"t{number}": {"description": "word " * 200} for number in range(90)}
    servers = {"many": server("many", tools=tools, only=True, settings={"hosts": ["claude-code", "gemini", "vscode"]})}
    for host in ("claude-code", "cursor", "gemini"):
        installed(host, "hub.json")
    installed("vscode", "hub.json", "--profile", "small")
    report = check(0, mcpServers=servers, profiles={"small": {"search": True}})
    assert {host["name"]: host["tools"] for host in report["hosts"]} == {
        "claude-code": 91,
        "cursor": 1,
        "vscode": 4,
        "gemini": 91,
    }
    assert report["tokens"] == report["servers"][0]["tokens"] > 20_000
    (advice,) = report["advice"]
    assert advice.startswith("Gemini CLI sends all 91 tools")


def test_schemas_that_hosts_refuse_are_named():
    schemas = {
        "either": {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        "spaced": {"properties": {"filter[name]": {}}},
        "dated": {"properties": {"a": {"type": "number", "exclusiveMinimum": True}}},
        "bare": {"properties": {"a": {"anyOf": [{"type": "array"}]}}},
        "fine": {"properties": {"anyOf": {"type": "array", "items": {"anyOf": [{"type": "string"}]}}}},
    }
    tools = {name: {"inputSchema": {"type": "object", **schema}} for name, schema in schemas.items()}
    servers = {"s": server("s", tools=tools, only=True)}

    def named():
        return [line.split()[3] for line in check(0, mcpServers=servers)["advice"]]

    assert named() == ["s_bare", "s_dated", "s_either", "s_spaced"]
    installed("claude-code", "hub.json")
    assert named() == ["s_dated", "s_either", "s_spaced"]


def test_what_does_less_than_it_seems_to_is_pointed_out():
    servers = {
        "odd": server(
            "odd", tools={"": {}, "t": {}}, only=True, instructions="word " * 1000, settings={"hosts": "curser"}
        ),
        "shell": {"builtin": "shell", "sandbox": False},
    }
    nightly = {"durable": True, "schedule": {"cron": "0 2 * * *"}, "steps": [{"call": "hub_status"}]}
    report = check(mcpServers=servers, workflows={"nightly": nightly})
    assert "which is left out" in report["faults"][0]
    advice = "\n".join(report["advice"])
    for words in (
        "only while a hub is serving",
        "all of your rights",
        "Did you mean 'cursor'",
        "lose their end",
    ):
        assert words in advice


def test_live_asks_before_it_calls_a_model():
    keys = {"providers": {"local": {"base_url": "http://127.0.0.1:1/v1"}}, "agents": {"helper": {"model": "local:m"}}}
    assert "--yes" in command("check", "--live", "--config", save(Path("hub.json"), keys), code=1)


def test_a_pattern_may_name_a_renamed_tool():
    keys = {"overrides": {"forecast": {"name": "get_weather"}}, "read_only": "get_*"}
    assert check(0, mcpServers={"m": meteo(settings=keys)})["advice"] == []
