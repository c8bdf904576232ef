"""Connections to remote servers mend themselves, and a request is sent again only if it was not run."""

import contextlib
import email.utils
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from requisite_hub import ProtocolError
from tests.support.hubs import until
from tests.support.remote import Sessions, remote, says


@pytest.fixture
def tools_of(make_hub):
    return lambda server, **settings: make_hub(mcpServers={"r": server.entry | settings}).requires("r")


def on(method, act):
    return lambda request: request.method == method and act(request)


@pytest.mark.parametrize(
    "refuse",
    [
        lambda request: request.send(404),
        lambda request: request.send(410, b"gone"),
        lambda request: request.send(400, request.error(-32000, "Bad Request: Server not initialized", named=False)),
        lambda request: request.send(400, request.error(-32600, "Wer sind Sie?")),
        lambda request: request.send(200, request.error(-32001, "Session expired")),
        lambda request: request.send(401, b"Unknown session"),
        lambda request: request.stream(request.error(-32001, "Session expired")),
    ],
)
def test_a_lost_session_in_any_wording_is_renewed_and_the_caller_is_told(tools_of, refuse):
    sessions = Sessions(refuse)
    with remote(sessions) as server:
        tools = tools_of(server)
        assert tools.call("r_save").notice is None
        sessions.live.clear()
        result = tools.call("r_save")
    assert (result.text, sessions.made) == ("done", 2)
    assert "has restarted" in result.notice


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_refusal_of_one_request_does_not_cost_the_session(tools_of, status):
    sessions = Sessions()

    def bend(request):
        if request.params.get("name") == "save":
            request.send(status, b"The firewall dislikes this session's request.")
        sessions(request)

    with remote(bend) as server:
        tools = tools_of(server)
        assert f"HTTP {status}" in tools.call("r_save").text
        assert (tools.call("r_echo").text, sessions.made, server.seen.count("tools/call")) == ("done", 1, 2)


@pytest.mark.parametrize(
    "refuse",
    [
        lambda request: request.send(500, b"Internal Server Error"),
        lambda request: request.send(200, request.error(-32000, "Wer sind Sie?")),
    ],
)
def test_a_lost_session_that_looks_like_any_error_is_renewed_for_later_calls(tools_of, refuse):
    sessions = Sessions(refuse)
    with remote(sessions) as server:
        tools = tools_of(server)
        tools.call("r_save")
        sessions.live.clear()
        with contextlib.suppress(ProtocolError):
            tools.call("r_save")
        until(lambda: sessions.made == 3)  # One was opened only to see that the server is well.
        assert (tools.call("r_save").text, server.seen.count("tools/call")) == ("done", 3)


def test_an_outage_does_not_cost_the_session(tools_of):
    sessions = Sessions()
    with remote(sessions) as server:
        tools = tools_of(server)
        tools.call("r_save")
        server.bend = lambda request: request.send(500)
        server.seen.clear()
        assert tools.call("r_save").error_kind == "outcome_unknown"
        until(lambda: "initialize" in server.seen)
        server.bend = sessions
        result = tools.call("r_save")
    assert (result.text, result.notice) == ("done", None)


def test_a_failed_write_is_not_repeated_at_a_server_that_refuses_a_ping_in_the_same_words(tools_of):
    sessions = Sessions()

    def bend(request):
        if request.method in ("ping", "tools/call"):
            request.send(400, request.error(-32000, "Bad request"))
        sessions(request)

    with remote(bend) as server, pytest.raises(ProtocolError, match="Bad request"):
        tools_of(server).call("r_save")
    assert (server.seen.count("tools/call"), sessions.made) == (1, 1)


@pytest.mark.parametrize("new", [True, False])
def test_a_server_that_changes_its_era_is_greeted_again(tools_of, new):
    def bend(request):
        version = request.headers.get("mcp-protocol-version")
        if version and (version == "2026-07-28") != server.new:
            request.send(400, request.error(-32000, "Bad Request: Unsupported protocol version", named=False))

    with remote(bend, new=new) as server:
        tools = tools_of(server)
        assert tools.call("r_save").text == "done"
        server.new = not new
        assert tools.call("r_save").text == "done"


@pytest.mark.parametrize(
    "refusal",
    [
        {"message": "No", "data": {"supported": ["2025-03-26"], "requested": "2025-11-25"}},
        {"message": "Only 2025-03-26 is spoken here"},
        {"message": "Unsupported protocol version"},
    ],
)
def test_a_refused_version_is_negotiated_down(tools_of, refusal):
    def bend(request):
        if request.method == "initialize" and request.params["protocolVersion"] != "2025-03-26":
            request.send(400, request.error(-32602, **refusal))

    with remote(bend) as server:
        assert tools_of(server).call("r_echo").text == "done"


def test_a_server_that_refuses_newer_capabilities_gets_plain_ones(tools_of):
    def bend(request):
        if request.method == "initialize" and any(request.params["capabilities"].values()):
            request.send(500, request.error(-32603, 'Unrecognized field "form"'))

    with remote(bend) as server:
        assert tools_of(server).call("r_echo").text == "done"


ODD_NOTICE = {"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": "a", "_meta": ["x"]}}
ODD_ACKNOWLEDGEMENT = {**ODD_NOTICE, "method": "notifications/subscriptions/acknowledged"}


@pytest.mark.parametrize(
    "answer",
    [
        lambda request: request.stream(request.reply(), status=202),
        lambda request: request.send(201, request.reply()),
        lambda request: request.send(200, [request.reply()]),
        lambda request: request.send(200, request.reply() | {"id": float(request.message["id"])}),
        lambda request: request.send(200, request.reply(), content_security_policy="a" * 20_000),
        lambda request: request.stream(b"\xef\xbb\xbf", request.reply()),
        lambda request: request.stream(b"retry: " + b"9" * 400 + b"\n", request.reply()),
        lambda request: request.stream(ODD_NOTICE, ODD_ACKNOWLEDGEMENT, request.reply()),
        lambda request: request.stream(b'data: {"id": %d, "result": {"content": [' % request.message["id"] + DONE),
        lambda request: request.path == "/mcp" and request.send(301, location="/mcp/"),
    ],
)
def test_an_answer_in_an_unusual_wrapping_arrives(tools_of, answer):
    with remote(on("tools/call", answer)) as server:
        assert tools_of(server, timeout=20).call("r_save").text == "done"


DONE = b'{"type": "text", "text": "done"}]}}'
"""The end of a last event that lacks its blank line."""


def test_an_answer_behind_202_is_awaited_on_the_other_stream(tools_of):
    answers = queue.Queue()

    def bend(request):
        if request.method == "GET":
            request.stream()
            request.event(answers.get(timeout=30))
        elif request.method == "tools/call":
            request.send(202, b"Accepted")
            answers.put(request.reply())

    with remote(bend) as server:
        assert tools_of(server).call("r_save").text == "done"


@pytest.mark.parametrize(
    "answer",
    [
        lambda request: request.send(202),
        lambda request: request.send(200, b"<html>Welcome</html>"),
        lambda request: request.send(200, request.reply() | {"id": 987}),
        lambda request: request.send(303, location="/mcp/done"),
        lambda request: request.send(503, b"upstream connect error or disconnect/reset before headers"),
    ],
)
def test_a_write_that_got_no_answer_of_its_own_ends_at_once_and_is_not_repeated(tools_of, answer):
    with remote(on("tools/call", answer)) as server:
        result = tools_of(server, timeout=20).call("r_save")
        assert (result.error_kind, server.seen.count("tools/call")) == ("outcome_unknown", 1)
    assert "no answer within" not in result.text


def test_an_error_under_http_500_is_an_answer(tools_of):
    with remote(
        on("tools/call", lambda request: request.send(500, request.error(-32602, "A city is needed")))
    ) as server:
        tools = tools_of(server)
        with pytest.raises(ProtocolError, match="A city is needed"):
            tools.call("r_save")


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_named_and_obeyed(tools_of, as_date):
    wait = email.utils.formatdate(time.time() + 200, usegmt=True) if as_date else 200
    with remote(on("tools/call", lambda request: request.send(429, retry_after=wait))) as server:
        tools = tools_of(server)
        results = [tools.call("r_save") for _ in range(3)]
        assert server.seen.count("tools/call") == 1
    assert [(result.error_kind, "left alone for" in result.text) for result in results] == [("unavailable", True)] * 3


def test_a_reply_on_another_calls_stream_goes_to_the_call_that_it_names(tools_of):
    replies = []
    both = threading.Barrier(2, timeout=20)

    def to_every_stream(request):
        replies.append(request.result(says(request.params["arguments"]["who"])))
        both.wait()
        request.stream(*replies)

    with remote(on("tools/call", to_every_stream)) as server, ThreadPoolExecutor(2) as threads:
        tools = tools_of(server)
        assert list(threads.map(lambda who: tools.call("r_echo", who=who).text, ["ada", "bob"])) == ["ada", "bob"]


@pytest.mark.parametrize("refusal", ["a stream", 200, 405, 500])
def test_a_server_that_speaks_only_sse_is_found_however_it_takes_a_post(tools_of, refusal):
    answers = queue.Queue()

    def bend(request):
        if request.path == "/messages":
            request.send(202)
            if "id" in request.message:
                answers.put(request.reply())
        elif request.method == "GET" or refusal == "a stream":
            request.stream(b"event: endpoint\ndata: /messages\n\n")
            while request.method == "GET" and (answer := answers.get()):
                request.event(answer)
        else:
            request.send(refusal, b"<html></html>")

    with remote(bend) as server:
        try:
            assert tools_of(server).call("r_echo").text == "done"
        finally:
            answers.put(None)


@pytest.mark.slow
@pytest.mark.parametrize("again", [200, 400, 404, 500])
def test_trouble_on_the_optional_stream_is_met_with_backoff_and_never_costs_the_session(tools_of, again):
    sessions = Sessions()
    opened = []

    def bend(request):
        if request.method == "GET":
            opened.append(time.monotonic())
            request.stream(b"retry: 0\n\n") if len(opened) == 1 or again == 200 else request.send(again)
        sessions(request)

    with remote(bend) as server:
        tools = tools_of(server)
        tools.call("r_save")
        until(lambda: len(opened) == 3)
        assert (tools.call("r_save").notice, sessions.made) == (None, 1)
    assert opened[2] - opened[1] > 1.9


def test_a_balancers_cookie_is_kept(tools_of):
    def bend(request):
        if request.method == "initialize":
            request.usual(mcp_session_id="1", set_cookie="node=a/b+c==; Path=/")
        elif request.session and request.headers.get("cookie") != "node=a/b+c==":
            request.send(404)

    with remote(bend) as server:
        assert tools_of(server).call("r_echo").text == "done"


def task_server(polls):
    """A new-era server whose tool runs as a task. `polls` are the answers to `tasks/get`, the last for ever."""
    task = {"taskId": "t", "status": "working", "pollIntervalMs": 100}

    def bend(request):
        if request.method == "tools/call":
            request.send(200, request.result({"resultType": "task", **task}))
        elif request.method == "tasks/get":
            poll = polls.pop(0) if len(polls) > 1 else polls[0]
            request.send(poll) if isinstance(poll, int) else request.send(200, request.result(task | poll))

    return remote(bend, new=True)


def test_a_task_outlasts_a_poll_that_fails(tools_of):
    with task_server([502, {"status": "completed", "result": says("built")}]) as server:
        assert tools_of(server).call("r_save").text == "built"
        assert "tasks/cancel" not in server.seen


@pytest.mark.slow
def test_a_task_is_polled_no_sooner_than_it_asks_and_is_cancelled_when_it_is_given_up(tools_of):
    with task_server([{"pollIntervalMs": 60_000}]) as server:
        assert tools_of(server, timeout=1).call("r_save").error_kind == "outcome_unknown"
        until(lambda: "tasks/cancel" in server.seen)
        assert server.seen.count("tasks/get") <= 1
