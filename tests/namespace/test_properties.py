"""Seeded properties of names, mapping and framing."""

import contextlib
import json
import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from requisite_hub._runtime.codec import decode, encode
from requisite_hub.namespace import names
from requisite_hub.namespace.mapping import Mapping, Unfit
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.lines import Lines

any_text = st.text(st.characters(), max_size=20) | st.just("half \ud83d")
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=8,
)
words = st.from_regex(r"[a-z]{1,60}", fullmatch=True)


@given(st.text(min_size=1, max_size=60), st.text(min_size=1, max_size=90))
def test_every_name_suits_every_host_and_leads_back_to_its_server(server, tool):
    name = names.published_name(server, tool)
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name) and names.may_publish(server, name)


@given(words, words, words)
def test_shortening_keeps_names_apart_and_spares_the_tools_part(server, tool, more):
    name = names.published_name(server, tool)
    assert name not in (names.published_name(server + more, tool), names.published_name(server, tool + more))
    assert name.endswith(tool) or len(tool) > 32


def test_the_usual_names():
    pairs = [("git", "git_status"), ("git", "github"), ("weather", "weather"), ("My Café", "get.menu")]
    assert [names.published_name(*pair) for pair in pairs] == [
        "git_status",
        "git_github",
        "weather",
        "My_Cafe_get_menu",
    ]
    assert names.published_name("s", "天气") != names.published_name("s", "新闻")


@given(st.dictionaries(st.sampled_from(["a", "b", "c", "d"]), values))
def test_mapping_keeps_types_leaves_out_what_is_absent_and_never_reads_a_value_as_a_template(supplied):
    mapping = Mapping({"x": "{a}", "y": {"z": ["<{b}>", "{{b}}"]}, "k": 1}, drop=["c"])
    b = supplied.get("b")
    filled = [] if b is None else [f"<{b if isinstance(b, str) else encode(b).decode()}>"]
    passed = {new: supplied[old] for old, new in (("a", "x"), ("d", "d")) if old in supplied}
    assert mapping.arguments(supplied) == {**passed, "y": {"z": [*filled, "{b}"]}, "k": 1}


templates = st.recursive(
    st.sampled_from(["{a}", "{b}", "{c}", "{a} {b}", "<{b}|{c}>", "fixed", 1]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from("abxy"), templates), st.sets(st.sampled_from("abc")))
def test_a_supplied_argument_arrives_or_the_source_is_unfit(args, given_names):
    supplied = {name: f"value of {name}" for name in given_names}
    with contextlib.suppress(Unfit):
        sent = encode(Mapping(args).arguments(supplied)).decode()
        assert all(value in sent for value in supplied.values())


def test_an_argument_never_takes_the_place_of_an_absent_one_in_a_list():
    mapping = Mapping({"range": ["{start}", "{end}"]})
    assert mapping.arguments({"start": 1}) == {"range": [1]}
    with pytest.raises(Unfit):
        mapping.arguments({"end": 2})


@given(st.decimals(allow_nan=False, allow_infinity=False, min_value=-(10**30), max_value=10**30, places=25))
def test_a_number_keeps_its_value_through_parsing(number):
    assert Decimal(encode(decode(f"[{number}]")[0]).decode()) == number


@given(
    st.lists(st.dictionaries(any_text, values, max_size=3), max_size=5),
    st.integers(1, 70),
    st.sampled_from([b"\n", b"\r\n", b"\n\n"]),
)
def test_results_survive_any_cutting_of_the_stream(results, size, ending):
    stream = b"".join(json.dumps(messages.reply(1, result)).encode() + ending for result in results)
    relayed = []
    lines = Lines(10**6, lambda line: relayed.append(encode(messages.parse(line).result)), None, None)
    for start in range(0, len(stream), size):
        lines.feed(stream[start : start + size])
    assert list(map(json.loads, relayed)) == json.loads(json.dumps(results))


@given(st.lists(st.integers(0, 90_000), max_size=5), st.integers(1000, 50_000), st.booleans())
def test_a_line_over_the_limit_costs_only_itself_and_keeps_its_id(sizes, limit, id_first):
    seen = []
    lines = Lines(
        limit,
        lambda line: seen.append(("read", messages.parse(line).id)),
        lambda head, tail: seen.append(("refused", messages.too_large(limit, head, tail).id)),
        None,
    )
    expected = []
    for number, size in enumerate(sizes):
        fields = [("id", number), ("result", {"id": 99, "text": "x" * size, "more": {"id": 98}})]
        line = json.dumps(dict(fields if id_first else fields[::-1])).encode()
        expected.append(("refused" if len(line) > limit else "read", number))
        lines.feed(line + b"\n")
    assert seen == expected


def test_the_protocols_fixed_words_are_the_sdks():
    import mcp_types
    from mcp.shared import inbound, subscriptions
    from mcp_types import jsonrpc, version

    assert (protocol.OLD_VERSIONS, protocol.NEW_VERSIONS) == (
        version.HANDSHAKE_PROTOCOL_VERSIONS,
        version.MODERN_PROTOCOL_VERSIONS,
    )
    keys = {"VERSION": "PROTOCOL_VERSION", "CAPABILITIES": "CLIENT_CAPABILITIES"} | {
        k: k for k in ("CLIENT_INFO", "LOG_LEVEL", "SERVER_INFO")
    }
    for ours, theirs in keys.items():
        assert getattr(protocol, f"{ours}_KEY") == getattr(mcp_types, f"{theirs}_META_KEY")
    for code in (
        "PARSE_ERROR",
        "INVALID_REQUEST",
        "METHOD_NOT_FOUND",
        "INVALID_PARAMS",
        "INTERNAL_ERROR",
        "URL_ELICITATION_REQUIRED",
    ):
        assert getattr(protocol, code) == getattr(jsonrpc, code)
    assert protocol.SUBSCRIPTION_KEY == subscriptions.SUBSCRIPTION_ID_META_KEY
    assert inbound.NAME_BEARING_METHODS.items() <= protocol.NAMED_BY.items()
