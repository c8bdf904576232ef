"""No restriction is dropped, and nothing from `.env` is shown."""

import pytest

from requisite_hub import ConfigError, Hub
from requisite_hub._runtime import redaction
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand, names_in, read_variables
from tests.support.host_files import save


@pytest.mark.parametrize(
    ("keys", "allow", "deny"),
    [
        ({"type": "local", "tools": ["a"]}, ["a"], []),
        ({"tools": ["*"]}, None, []),
        ({"tools": [{"name": "a"}]}, None, []),
        ({"allow": ["a", "b"], "includeTools": ["b", "c"]}, ["b"], []),
        ({"deny": "a", "blockedTools": ["b"], "disallowed_tools": ["c"], "disabledTools": "d"}, None, [*"abcd"]),
    ],
)
def test_other_programs_tool_filters_are_enforced(tmp_path, keys, allow, deny):
    path = save(tmp_path / "hub.json", {"mcpServers": {"s": {"command": "s"} | keys}})
    found = Config.load(path).settings.servers["s"]
    assert (found.allow, found.deny) == (allow, deny)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mcpServers:\n  s:\n    command: s\n    deny: a, b_*\n", r":4: .*Write a list: \['a', 'b_\*'\]"),
        ("profiles:\n  p:\n    deny: a,b\n", ":3: .*Write a list"),
        ("mcpServers:\n  a: {command: a}\nservers:\n  b: {command: b}\n", ":3: servers: the file also has mcpServers"),
        ("servers:\n  s:\n    command: s\n    allow:\n", ":4: .*this is empty"),
    ],
)
def test_a_slip_that_would_lose_something_is_refused(tmp_path, text, words):
    with pytest.raises(ConfigError, match=words):
        Config.load(save(tmp_path / "hub.yaml", text))


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("ACME", "sk-live-4f9a", "***"),
        ("DB_PW", "hunter2", "***"),
        ("HOOK", "https://a.example/hooks/0123456789abcdef01234567", "***"),
        ("DATABASE", "https://a.example/db?sig=1", "***"),
        ("NOTES", "/home/ada/My notes", None),
        ("BASE", "http://127.0.0.1:11434/v1", None),
        ("CHEAP_MODEL", "openai:gpt-6-luna", None),
        ("REGION", "us-east-1", None),
        ("STAGE", "production", None),
        ("LIMIT", "100000", None),
    ],
)
def test_a_used_value_from_env_is_a_secret_unless_it_is_plainly_not(tmp_path, monkeypatch, name, value, shown):
    monkeypatch.setattr(redaction, "_known", ())
    save(tmp_path / ".env", f"R_{name}='{value}'\n")
    variables = read_variables(tmp_path)
    assert redaction.redact(value) == value
    expand({"args": [f"${{R_{name}}}"]}, variables)
    assert redaction.redact(value) == (shown or value)


@pytest.mark.parametrize(
    "value",
    ["Authorization: Bearer inner-1", "TOKEN=inner-1", '{"apiKey": "inner-1"}', "https://a.example?key=inner-1"],
)
def test_the_secret_inside_a_value_is_hidden_on_its_own(monkeypatch, value):
    monkeypatch.setattr(redaction, "_known", ())
    expand("${A_SECRET}", {"A_SECRET": value})
    assert redaction.redact("refused inner-1") == "refused ***"


def test_a_default_may_be_a_variable():
    assert [expand("${A:-${B}}!", given) for given in ({"A": "a"}, {"B": "b"})] == ["a!", "b!"]
    assert (names_in("${A:-${B}}"), names_in("${A:-${B}}", needed=True)) == ({"A", "B"}, {"B"})


@pytest.mark.parametrize(
    ("data", "kept"),
    [(b"R_A=1\nR_A=2\nR_B=x${R_A}\nif true; then\nR_C=3\n", {"R_C": "3"}), (b"R_A=caf\xe9\n", {})],
)
def test_another_programs_env_does_not_stop_a_bare_hub(tmp_path, monkeypatch, data, kept):
    (tmp_path / ".env").write_bytes(data)
    monkeypatch.chdir(tmp_path)
    with pytest.warns(UserWarning, match=r"\.env:\d: "), Hub() as hub:
        assert hub.requires("calculator").call("calculator", expression="6 * 7").text == "42"
        assert {name: value for name, value in hub.engine.config.variables.items() if name[:2] == "R_"} == kept
