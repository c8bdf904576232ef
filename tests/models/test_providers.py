import asyncio
import json
import os
import subprocess
import sys

import pytest

from requisite_hub import AI, ConfigError, LimitError, Message, RateLimiter
from requisite_hub.config.loading import Config
from requisite_hub.models import errors
from requisite_hub.models.presets import PRESETS
from requisite_hub.models.providers import Providers
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import cli, write_config
from tests.support.model_servers import Failure, Reply


@pytest.fixture
def keys(monkeypatch, host):
    """Each preset has a key of its own, and its address is the test's server."""
    for name, preset in PRESETS.items():
        monkeypatch.setitem(PRESETS, name, preset | host.provider(preset.get("adapter", "chat")))
        for variable in Providers(Config.empty()).settings(name).key_variables:
            monkeypatch.setenv(variable, f"secret-{variable}")


@pytest.mark.parametrize("name", [name for name, preset in PRESETS.items() if "identity" not in preset])
def test_each_preset_sends_its_own_key_and_no_other(keys, host, monkeypatch, name):
    for variable in "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN":
        monkeypatch.setenv(variable, f"ambient-{variable}")
    for maker in "OPENAI", "ANTHROPIC":
        monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", f"X-Gateway: ambient-{maker}")
    assert AI(f"{name}:some/model:1b").chat("Hi") == "Heard: Hi"
    assert host.last["model"] == "some/model:1b"
    values = [value.removeprefix("Bearer ") for value in host.seen[0].headers.values()]
    own = Providers(Config.empty()).settings(name).key_variables[:1]
    assert [value for value in values if "secret-" in value] == [f"secret-{variable}" for variable in own]
    assert all(name.split("-")[0].upper() in value for value in values if "ambient-" in value)
    assert name.startswith(("openai", "anthropic")) or "ambient-" not in str(values)


def test_a_key_does_not_follow_a_preset_to_another_address(keys, host, make_hub):
    AI("m", hub=make_hub(providers={"groq": {"base_url": f"{host.url}/v1"}}), provider="groq").chat("Hi")
    AI("openai:m", base_url=f"{host.url}/v1").chat("Hi")
    assert ["secret-" in str(seen.headers) for seen in host.seen] == [False, False]
    with pytest.raises(ConfigError, match="several providers"):
        AI(["openai:m", "groq:m"], api_key="for-one-of-them")


def test_caching_is_asked_for_where_it_must_be(keys, host):
    for model in "anthropic:m", "openrouter:anthropic/m", "openrouter:openai/m", "openai:m":
        AI(model).chat("Hi")
    AI("anthropic:m", cache=[]).chat("Hi")
    assert ["cache_control" in seen.body for seen in host.seen] == [True, True, False, False, False]


def test_listed_prices_and_unknown_ones(keys):
    from genai_prices import Usage, calc_price

    listed = calc_price(Usage(input_tokens=100, cache_read_tokens=40, output_tokens=30), "claude-sonnet-5-6")
    assert AI("anthropic:claude-sonnet-5-6").chat_response("Hi").cost_usd == float(listed.total_price) > 0
    for model in "openai:unheard-of", "ollama:gpt-6-luna", ["openai:unheard-of", "openai:gpt-6-luna"]:
        assert AI(model).chat_response("Hi").cost_usd is None
        assert not asyncio.run(AI(model).model.priced())


def test_defaults_come_from_dot_env(tmp_path, host):
    lines = ["DEFAULT_PROVIDER=ollama", "MODEL=llama3.2:3b", "TEMPERATURE=0.5", f"OLLAMA_BASE_URL={host.url}/v1/"]
    lines += ["RATE_LIMIT_RPM=2", "RATE_LIMIT_MAX_WAIT_SECONDS=0"]
    (tmp_path / ".env").write_text("\r\n".join(lines), "utf-8-sig")
    AI().chat("Hi")
    AI("other").chat("Hi", temperature=0)
    assert [(seen.body["model"], seen.body["temperature"]) for seen in host.seen] == [
        ("llama3.2:3b", 0.5),
        ("other", 0),
    ]
    with pytest.raises(LimitError, match="2 requests a minute"):
        AI().chat("Hi")
    assert AI(rate_limiter=RateLimiter(5)).chat("Hi") == AI(api_key="another-key").chat("Hi") == "Heard: Hi"
    assert AI(provider="anthropic").model.name == "anthropic:claude-sonnet-5-6"
    assert AI("mistral:7b", provider="ollama").model.name == "ollama:mistral:7b"


def test_azure_takes_its_endpoint_as_the_portal_shows_it(host, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{host.url}/")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key\n")
    AI("azure:my-deployment").chat("Hi")
    assert (host.seen[0].path, host.seen[0].headers["authorization"]) == ("/openai/v1/responses", "Bearer azure-key")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "No model is named"),
        ({"model": "gpt-6-luna"}, "names no provider"),
        ({"model": "antropic:m"}, "Did you mean 'anthropic'"),
        ({"model": "ollama:"}, "Say which model"),
        ({"model": []}, "is no model"),
        ({"model": "ollama:m", "adapter": "smoke"}, "no such adapter"),
        ({"model": "ollama:m", "timeot": 1}, "Did you mean 'timeout'"),
    ],
)
def test_a_wrong_model_says_what_to_write(arguments, said):
    with pytest.raises(ConfigError, match=said):
        AI(**arguments)


def test_problems_are_found_without_asking(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "“pasted”")
    found = Providers(Config.empty()).problems(["openai:m", "ollama:m", "groq:m"])
    assert ["OPENAI_API_KEY" in found[0], "outside ASCII" in found[1], len(found)] == [True, True, 2]
    monkeypatch.setenv("TEMPERATURE", "warm")
    assert "TEMPERATURE" in Providers(Config.empty()).problems("ollama:m")[0]


def test_a_list_is_a_fallback_order(make_hub, host):
    entries = {"a": host.provider("anthropic", retries=0), "b": host.provider("gemini", retries=0)}
    ai = AI(["c:m", "a:m", "b:m"], hub=make_hub(providers=entries | {"c": host.provider("chat", api_key="${UNSET}")}))
    host.will(Failure(529), "From b", Reply(fault="error"), "Streamed", Failure(413), Failure(500))
    assert ai.chat_response("Hi").model == "b:m"
    assert list(ai.stream("Hi")) == ["Streamed"]
    with pytest.raises(errors.ContextTooLong, match=r"(?s)UNSET.*a:m.*b:m"):
        ai.chat("Hi")
    host.will(Reply("one two", fault="cut"))
    with pytest.raises(errors.NetworkError):
        list(ai.stream("Hi"))


@pytest.mark.slow
def test_a_package_adds_a_provider_and_an_adapter(tmp_path):
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    points = "[requisite_hub.providers]\nacme = acme:PRESET\n[requisite_hub.adapters]\nacme = acme:adapter\n"
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text(points)
    (tmp_path / "acme.py").write_text(
        "from requisite_hub.testing import ScriptedModel\n"
        "PRESET = {'base_url': 'http://127.0.0.1', 'adapter': 'acme'}\n"
        "adapter = lambda endpoint: ScriptedModel(endpoint.name)\n"
    )
    program = (
        "import sys; from requisite_hub import AI, Agent; print(AI('acme:one').chat('Hi'))\n"
        "print({'openai', 'anthropic', 'google.genai', 'genai_prices'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["acme:one", "set()"]


def test_the_providers_command_shows_no_key(tmp_path):
    config = write_config(tmp_path, providers={"mine": {"base_url": "http://me:hunter22@127.0.0.1:9/v1"}})
    done = cli("providers", "--config", config, "--json", env=os.environ | {"GROQ_API_KEY": "gsk-secret"})
    rows = {row["name"]: row for row in json.loads(done.stdout)}
    assert [rows[name]["ready"] for name in ("mine", "groq", "openai")] == [True, True, False]
    assert "OPENAI_API_KEY" in rows["openai"]["status"]
    assert "gsk-secret" not in done.stdout
    assert "hunter22" not in done.stdout


def shout(text: str) -> str:
    return text.upper()


def test_openai_shaped_histories():
    model = ScriptedModel("unused", "Done")
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    wanted = {"id": "a", "type": "function", "function": {"name": "shout", "arguments": "{}"}}
    history = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Look"}, picture]},
        {"role": "assistant", "content": None, "tool_calls": [wanted]},
        {"role": "tool", "tool_call_id": "a", "content": "HI"},
    ]
    assert AI(model, system="Be brief.").chat(history) == "Done"
    system, user, asked, result = model.requests[0].messages
    assert (system, user.images[0].data, result) == (Message.system("Be brief."), "AAAA", Message.tool("a", "HI"))
    assert asked.tool_calls[0].name == "shout"


@pytest.mark.parametrize(
    ("prompt", "options", "said"),
    [
        ([], {}, "empty"),
        (None, {}, "is no message"),
        ([{"role": "robot"}], {}, "is no message"),
        ([{"role": "tool", "content": "x"}], {}, "tool_call_id"),
        ([{"role": "user", "content": [{"type": "input_audio"}]}], {}, "input_audio"),
        ("Hi", {"images": ["missing.png"]}, "No such file"),
        ("Hi", {"images": [".env"]}, "not named like an image"),
        ("Hi", {"max_token": 5}, "Did you mean 'max_tokens'"),
        ("Hi", {"tools": [shout]}, "Pass max_turns"),
        ("Hi", {"tools": [{"name": "shout"}], "max_turns": 2}, "functions rather than"),
    ],
)
def test_a_wrong_call_says_what_to_do(prompt, options, said):
    with pytest.raises(ConfigError, match=said):
        AI(ScriptedModel(call("shout", text="hi"))).chat(prompt, **options)


def test_a_hubs_tools_are_offered_or_run(make_hub):
    hub, model = make_hub(), ScriptedModel(call("shout", text="hi"), "{result}")
    hub.add(shout)
    ai = AI(model, tools=hub.requires("shout"))
    assert ai.chat_response("Hi").tool_calls[0].args == {"text": "hi"}
    assert ai.chat("Hi", max_turns=2, tool_choice="required", extra={"seed": 1}) == "HI"
    assert [(r.tool_choice, r.extra) for r in model.requests[1:]] == [("required", {"seed": 1}), ("auto", {"seed": 1})]
    with pytest.raises(LimitError):
        ai.chat("Hi", max_turns=1)
