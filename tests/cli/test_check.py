import json
from pathlib import Path

import pytest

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
