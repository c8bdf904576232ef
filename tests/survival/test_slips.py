"""A slip that can mean only one thing is mended, and any other costs only what it is in."""

import json
import queue

import pytest

from requisite_hub import ProtocolError
from requisite_hub.upstream import listing
from tests.support.hubs import cli, write_config
from tests.support.remote import ECHO, SAVE, remote, says

LOGS = {"logging": {}}
NOTICE = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "Working"}}


@pytest.fixture
def save(make_hub):
    def call(method, answer):
        with remote(lambda request: request.method == method and answer(request)) as server:
            hub = make_hub(mcpServers={"r": server.entry | {"start_timeout": 20, "timeout": 20}})
            return hub.requires("r").call("r_save")

    return call


@pytest.mark.parametrize("method", ["tools/list", "tools/call"])
@pytest.mark.parametrize(
    "answer",
    [
        lambda request: request.send(200, json.dumps(request.reply()).encode("utf-8-sig")),
        lambda request: request.send(200, [NOTICE, request.reply()]),
        lambda request: request.send(200, [request.reply(), NOTICE]),
        lambda request: request.stream([NOTICE, request.reply()]),
    ],
)
def test_an_answer_with_a_byte_order_mark_or_in_a_batch_arrives(save, method, answer):
    assert save(method, answer).text == "done"


def test_bytes_that_are_not_utf8_cost_only_themselves(save):
    def answer(request):
        request.send(200, json.dumps(request.result(says("café")), ensure_ascii=False).encode("latin-1"))

    assert save("tools/call", answer).text == "caf\ufffd"


def test_an_error_that_is_only_text_is_an_answer(save):
    with pytest.raises(ProtocolError, match="No such order"):
        save("tools/call", lambda request: request.send(200, request.result(None) | {"error": "No such order"}))


def test_a_null_result_is_an_empty_one(save):
    assert not save("tools/call", lambda request: request.send(200, request.result(None))).is_error


@pytest.mark.parametrize("meta", [[], None])
def test_an_empty_meta_of_the_wrong_type_is_left_out(save, meta):
    result = save("tools/call", lambda request: request.send(200, request.result(says("done") | {"_meta": meta})))
    assert result.to_dict() == says("done")


def test_a_stream_that_answers_a_notice_and_stays_open_holds_nothing_up(save):
    def answer(request):
        request.stream()
        request.server.closing.wait()

    assert save("notifications/initialized", answer).text == "done"


def test_spaces_around_an_sse_endpoint_do_not_count(make_hub):
    replies = queue.Queue()

    def bend(request):
        if request.method == "GET":
            request.stream(b"event: endpoint\ndata:  /messages?session=1 \n\n")
            while reply := replies.get():
                request.event(reply)
        elif request.path != "/messages?session=1":
            request.send(400)
        else:
            request.send(202)
            if "id" in request.message:
                replies.put(request.reply())

    with remote(bend) as server:
        try:
            assert (
                make_hub(mcpServers={"r": server.entry | {"type": "sse"}}).requires("r").call("r_save").text == "done"
            )
        finally:
            replies.put(None)


@pytest.mark.parametrize(
    "tools", [{"0": ECHO, "2": SAVE}, [SAVE | {"annotations": {"readOnlyHint": "false", "destructiveHint": "false"}}]]
)
def test_a_list_with_gaps_and_a_hint_in_quotes_are_mended(save, tools):
    assert save("tools/list", lambda request: request.send(200, request.result({"tools": tools}))).text == "done"


@pytest.mark.parametrize(
    ("page", "said"), [({"Tools": [SAVE]}, "in place of 'tools'"), ({"tools": [SAVE], "nextCursor": "2"}, "next page")]
)
def test_a_list_that_cannot_be_had_whole_shows_in_the_status(make_hub, page, said):
    def bend(request):
        if request.method == "tools/list":
            request.send(200, request.error(-32601, "No") if "cursor" in request.params else request.result(page))

    with remote(bend) as server:
        status = make_hub(mcpServers={"r": server.entry}).status(20)
    assert said in str(status) and status["servers"]["r"]["tools"] == len(page.get("tools", ()))


def test_undeclared_tools_that_are_too_slow_to_list_show_in_the_status(make_hub, monkeypatch):
    monkeypatch.setattr(listing, "_UNDECLARED_TIMEOUT", 0.01)
    with remote(lambda request: request.method == "tools/list" and server.closing.wait(), capabilities=LOGS) as server:
        assert "listed none within" in str(make_hub(mcpServers={"r": server.entry}).status(20))


def test_hundreds_of_response_headers_are_read(save):
    assert save("tools/call", lambda request: request.usual(**{f"x_{n}": n for n in range(300)})).text == "done"


def test_a_host_may_write_its_empty_capabilities_as_php_does(tmp_path):
    hello = {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": []}}
    done = cli("serve", "--config", write_config(tmp_path), input=json.dumps({"jsonrpc": "2.0", **hello}) + "\n")
    assert json.loads(done.stdout)["result"]["protocolVersion"] == "2025-06-18"


def test_a_number_that_no_float_holds_costs_only_its_tool(make_hub):
    def bend(request):
        if request.method == "tools/list":
            request.send(200, json.dumps(request.reply()).replace("1234", "1e999").encode())

    with remote(bend, tools=[{"name": "vast", "inputSchema": {"maximum": 1234}}, SAVE]) as server:
        hub = make_hub(mcpServers={"r": server.entry})
        assert hub.requires("r").names == ["r_save"]
        assert "vast" in str(hub.status())
