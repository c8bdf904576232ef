import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from requisite_hub.cli.installing.editing import REMOVE, edited
from requisite_hub.config.document import ConfigDocument

KEYS = st.sampled_from(["", "a", '"', "a//", ",}", "/*"])
VALUES = st.recursive(
    KEYS | st.none(), lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2), max_leaves=4
)


@given(st.dictionaries(KEYS, VALUES, max_size=3), KEYS, VALUES, st.sampled_from([None, 2]), st.booleans())
def test_an_edit_changes_one_key_and_keeps_comments(data, key, value, indent, trailing):
    path = Path("a.json")
    text = json.dumps(data, indent=indent)[:-1] + ("," if data and trailing else "") + " // Kept, }\n}"
    for new, expected in ((value, data | {key: value}), (REMOVE, {k: v for k, v in data.items() if k != key})):
        after = edited(path, text, (key,), new)
        assert ConfigDocument.parse(path, after).data == expected
        assert "// Kept, }" in after


YAML = """\
# Top
mcpServers:
    # About a
    a: {command: a,   args: [ 1.10 ]}   # Beside a
    b:
        command: b  # Beside b
        args:
        - |
          two
          lines

    # About c
    c:

# About limits
limits:   { timeout: 5 }
"""


@pytest.mark.parametrize(
    ("where", "value", "old", "new"),
    [
        (("a",), REMOVE, "    a: {command: a,   args: [ 1.10 ]}   # Beside a\n", ""),
        (("c",), REMOVE, "    c:\n", ""),
        (("b", "args"), REMOVE, "        args:\n        - |\n          two\n          lines\n", ""),
        (("a", "command"), REMOVE, "command: a,   ", ""),
        (("a", "args"), REMOVE, ",   args: [ 1.10 ]", ""),
        (("a", "disabled"), True, "1.10 ]", "1.10 ], disabled: true"),
        (("b", "disabled"), True, "lines\n", "lines\n        disabled: true\n"),
        (("b", "command"), "x: y", "command: b ", 'command: "x: y" '),
        (("c", "disabled"), True, "    c:\n", "    c:\n        disabled: true\n"),
        (("d",), {"args": ["-y", "007", "null"]}, "    c:\n", '    c:\n    d:\n        args: ["-y", "007", "null"]\n'),
    ],
)
def test_a_yaml_edit_touches_nothing_else(where, value, old, new):
    assert edited(Path("a.yaml"), YAML, ("mcpServers", *where), value) == YAML.replace(old, new)


@settings(max_examples=40)
@given(
    st.text(max_size=6),
    st.sampled_from(["", "# Kept", "a: {}", "a:\n  b: 1", '{"a": {"b": 1}}', "x: &x {b: 1}\na: *x"]),
)
def test_any_text_reads_back_from_yaml(value, text):
    path = Path("a.yaml")
    after = edited(path, text, ("a", "new"), {"args": [value]})
    assert ConfigDocument.parse(path, after).get("a", "new") == {"args": [value]}
