import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from requisite_hub import ConfigError
from requisite_hub.config import dotenv_file
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import Unset, expand, read_variables
from tests.support.host_files import save

YAML = """\
mcpServers:
  café notes:
    command: ~/my tools/run
    args: [--port, 8080, 1.10, "http://x/*y*/,]"]
    env:
      DEBUG: true
"""
JSON = """{
  "mcpServers": {
    "café notes": {
      "command": "~/my tools/run",
      "args": ["--port", 8080, 1.10, "http://x/*y*/,]"],
      "env": {"DEBUG": true}
    }
  }
}
"""
MEANT = {"command": "~/my tools/run", "args": ["--port", "8080", "1.10", "http://x/*y*/,]"], "env": {"DEBUG": "true"}}
SAVED = {
    "clean": lambda text: text.encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "tabs": lambda text: text.replace("  ", "\t").encode(),
    "tabs after colons": lambda text: text.replace(": ", ":\t").replace("\n", "\t\n").encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(("name", "text"), [("hub.yaml", YAML), ("hub.json", JSON)], ids=["yaml", "json"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, text, saved):
    (tmp_path / name).write_bytes(SAVED[saved](text))
    assert Config.load(tmp_path / name).settings.servers["café notes"].definition == MEANT


def test_json_may_have_comments_and_trailing_commas(tmp_path):
    text = '// It\'s "mine"\n' + JSON.replace("true}", 'true, /* a, } */ "//": "x", "//": "y",}, // "\n')
    assert Config.load(save(tmp_path / "hub.json", text)).settings.servers["café notes"].definition == MEANT


def test_yaml_does_not_reinterpret_words_for_a_server(tmp_path):
    text = "mcpServers:\n  7:\n    command: x\n    args: [007, 0x1F, 1e3, 2025-01-31, no, ~]\n"
    args = Config.load(save(tmp_path / "hub.yaml", text)).settings.servers["7"].args
    assert args == ["007", "0x1F", "1e3", "2025-01-31", "no", "~"]


@pytest.mark.parametrize("text", ["", "# Nothing yet.\n", "import:\nmcpServers:\ncapabilities:\nmodules:\n"])
def test_empty_sections_are_as_good_as_absent(tmp_path, text):
    assert Config.load(save(tmp_path / "hub.yaml", text)).settings.servers == {}


@pytest.mark.parametrize(
    ("name", "text", "line", "words"),
    [
        (
            "hub.yaml",
            "mcpServers:\n  a:\n    comand: x\n",
            3,
            "mcpServers.a.comand: unknown key. Did you mean 'command'?",
        ),
        ("hub.yaml", "mcpServers:\n  a: {command: x}\n  a: {command: y}\n", 3, 'duplicate key "a". Keep one'),
        ("hub.yaml", "mcpServers:\n  a:\n\tcommand: x\n", 3, "indented with a tab"),
        ("hub.yaml", "mcpServers:\n  a:\n    command: x\n    deny: [*_all]\n", 4, "quotes around a value"),
        ("hub.yaml", "mcpServers:\n  a: {command: x, env: {A: ${A}}}\n", 2, '"${NAME}"'),
        ("hub.yaml", 'mcpServers:\n  a:\n    command: "C:\\Users\\me"\n', 3, "Use single quotes"),
        ("hub.yaml", "mcpServers:\n  a:\n    command: x\n    args: -y name\n", 4, "write a list here"),
        ("hub.yaml", "mcpServers:\n  a:\n    command: x\n    args:\n    - A: b\n", 5, "Put it in quotes"),
        ("hub.yaml", "capabilities:\n  w:\n    sources:\n    - tool: t\n      args: {a: [{city}]}\n", 5, '"{city}"'),
        ("hub.yaml", "name: a\n---\nname: b\n", 2, "Remove the ---"),
        ("hub.yaml", "mcpServers:\na:\n  command: x\n", 2, "Put it under mcpServers"),
        ("hub.yaml", "mcpServers:\n  a:\n    command: x\n    allow:\n", 4, "Write [] to allow nothing"),
        ("hub.yaml", "mcpServers:\n\xa0\xa0a: {command: x}\n", 2, "no-break spaces"),
        ("hub.json", "```json\n{}\n```\n", 1, "Remove the ```"),
        ("hub.yaml", "- a\n", 1, "write keys with values"),
        ("hub.yaml", "name: a\nimport: 5\n", 2, "write a list"),
        ("hub.json", '/* a\n: [ */ {"mcpServers": {// "x"\n"a": {"command": "x",\n"timeout": -1,},}}', 4, "a.timeout"),
        ("hub.json", '{"mcpServers": {\n"a": {"command": "x"},\n"a": {"command": "y"}}}', 3, 'duplicate key "a"'),
        ("hub.json", '{"mcpServers": {\n"a": {"command": "C:\\Program Files"}}}', 2, "each backslash twice"),
        ("hub.json", '{"mcpServers": {\n"a": {"command": "C:\\tools\\node"}}}', 2, "read as an escape"),
        ("hub.json", '{"name": "a"\n"modules": []}', 2, "missing comma"),
        ("hub.json", "{\n“name”: 1}", 2, "curly quotes"),
        ("hub.toml", '[mcpServers."a b"]\ncommand = "x"\ntimeout = -1\n', 3, "a b.timeout"),
        ("hub.toml", 'name = "a"\nname = "b"\n', 2, "duplicate key"),
    ],
)
def test_a_fault_names_its_file_line_and_fix(tmp_path, name, text, line, words):
    with pytest.raises(ConfigError) as raised:
        Config.load(save(tmp_path / name, text))
    assert str(raised.value).startswith(f"{tmp_path / name}:{line}: ")
    assert words in str(raised.value)


@pytest.mark.parametrize("name", ["hub.json", "hub.yaml"])
def test_endless_nesting_is_refused(tmp_path, name):
    with pytest.raises(ConfigError, match="nested"):
        Config.load(save(tmp_path / name, '{"a":\n' * 3000 + "1" + "}" * 3000))


def test_another_encoding_is_named_with_its_line(tmp_path):
    (tmp_path / "hub.yaml").write_bytes(YAML.encode("cp1252"))
    with pytest.raises(ConfigError, match=r"hub\.yaml:2: this is not UTF-8"):
        Config.load(tmp_path / "hub.yaml")


@pytest.mark.parametrize("saved", SAVED)
def test_env_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, saved):
    text = "A_1=one\n\n# Note\nexport B_1 = 'é two'  # Note\nC_1=\nD_1=  # Later\nA_1=\nE_1=file\nF_1=file\nG_1=' '\n"
    (tmp_path / ".env").write_bytes(SAVED[saved](text))
    monkeypatch.setenv("E_1", "environment")
    monkeypatch.setenv("F_1", "")
    found = {name: value for name, value in read_variables(tmp_path).items() if name[1:] == "_1"}
    assert found == {"A_1": "one", "B_1": "é two", "E_1": "environment", "F_1": "file"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A=hunter2\n\nA=other\n", ":3: A: duplicate key, with another value on line 1"),
        ('A=1\nB="hunter2\n', ":2: this is not NAME=value"),
        ("A: hunter2\n", ":1: this is not NAME=value"),
        ('A="C:\\new\\hunter2"\n', ":1: A: inside double quotes"),
        ("A=“hunter2”\n", ":1: A: replace the curly quotes"),
    ],
)
def test_an_ambiguous_env_line_is_named_without_its_value(tmp_path, text, words):
    save(tmp_path / ".env", text)
    with pytest.raises(ConfigError, match=words) as raised:
        read_variables(tmp_path)
    assert "hunter2" not in str(raised.value)


@given(st.text("ab \n\\'\"#${}:-é=", min_size=1).filter(str.strip))
def test_a_value_written_to_env_comes_back(value):
    assert dotenv_file.parse(".env", dotenv_file.assignment("A", value) + "B='b'\n") == {"A": value, "B": "b"}


def test_variables():
    assert expand("${A} ${env:A} ${B:-b} $${A} $A", {"A": "a"}) == "a a b ${A} $A"
    with pytest.raises(Unset, match=r"\$\{B\} is not set"):
        expand("${B}", {})


def test_a_variable_in_args_that_the_servers_own_env_defines_is_left_to_the_server():
    entry = {"command": "npx", "args": ["--header", "Authorization:${AUTH}"], "env": {"AUTH": "Bearer x"}}
    assert expand(entry, {}) == entry


def test_a_json_config_loads_no_other_reader(tmp_path):
    script = "import sys, json; from requisite_hub.config.loading import Config; Config.load(sys.argv[1]); "
    script += "print(json.dumps(list(sys.modules)))"
    output = subprocess.check_output([sys.executable, "-c", script, save(tmp_path / "hub.json", JSON)])
    heavy = {"ruamel.yaml", "dotenv", "tomlkit", "mcp", "requisite_hub.config.importing"}
    assert not heavy & set(json.loads(output))
