"""Redis and RabbitMQ are real. Neither Debian nor conda-forge has a Kafka broker, so librdkafka's mock stands in."""

import asyncio
import json
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest

from requisite_hub import ConfigError
from tests.support.hubs import free_port, listening, running, server, until
from tests.support.services import needs


def stream_of(url, name="requisite-hub"):
    import redis

    with redis.Redis.from_url(url) as client:
        return [json.loads(fields[b"data"]) for _, fields in client.xrange(name)]


@pytest.mark.slow
def test_redis(make_hub, redis):
    asking = {"url": redis, "topic": "whole", "kinds": ["call"], "arguments": True}
    with make_hub(mcpServers={"a": server("a")}, events=[redis, asking]) as hub:
        hub.requires().call("a_echo", text="private words")
        hub.requires().call("a_echo", text="x" * 2**20)
    assert {"server", "call"} <= {event["event"] for event in stream_of(redis)}
    assert "private words" not in str(stream_of(redis))
    small, large = stream_of(redis, "whole")
    assert (small["tool"], small["arguments"]) == ("a_echo", {"text": "private words"})
    assert (large["tool"], large["left_out"]) == ("a_echo", ["arguments"])


@pytest.mark.slow
def test_events_wait_for_a_broker_that_is_down_and_a_gap_shows(make_hub):
    program = needs(shutil.which("valkey-server") or shutil.which("redis-server"), "needs valkey-server on PATH")
    port = free_port()
    url = f"redis://127.0.0.1:{port}"
    hub = make_hub(events={"url": url, "arguments": True})

    @hub.add
    def take(number: int, padding: str) -> str:
        return ""

    hub.requires().call("take", number=0, padding="")
    until(lambda: "Redis publisher" in str(hub.status()["problems"]))
    for number in range(1, 51):
        hub.requires().call("take", number=number, padding="x" * 400_000)
    with running([program, "--port", port, "--bind", "127.0.0.1", "--save", ""], stdout=subprocess.DEVNULL):
        until(lambda: not hub.status()["problems"], 60)
        hub.close()
        first, gap, *kept = stream_of(url)
    assert (first["arguments"]["number"], gap["event"]) == (0, "dropped")
    assert [event["arguments"]["number"] for event in kept] == list(range(gap["events"] + 1, 51))


@pytest.mark.parametrize("scheme", ["redis", "amqp", "kafka"])
@pytest.mark.slow
def test_a_broker_that_never_answers_holds_up_no_call(make_hub, scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        hub = make_hub(events=f"{scheme}://127.0.0.1:{silent.getsockname()[1]}")
        hub.requires().call("hub_status")
        with silent.accept()[0]:
            # The publisher would report a time-out if these had waited for it.
            assert {hub.requires().call("hub_status").text for _ in range(200)} == {"The hub has no servers."}
            hub.close()


def test_a_password_and_an_unset_variable(make_hub):
    hub = make_hub(events=[f"redis://:hunter2-hunter2@127.0.0.1:{free_port()}", "${NO_SUCH_BROKER}"])
    hub.requires().call("hub_status")
    until(lambda: len(hub.status()["problems"]) == 2)
    problems = str(hub.status()["problems"])
    assert "NO_SUCH_BROKER" in problems
    assert "hunter2" not in problems


@pytest.mark.parametrize(("scheme", "topic"), [("kafka", "hub:events"), ("kafka", ".."), ("amqp", "amq.events")])
def test_a_topic_that_the_broker_would_refuse_is_a_fault(make_hub, scheme, topic):
    with pytest.raises(ConfigError, match="does not take the topic"):
        make_hub(events={"url": f"{scheme}://127.0.0.1:{free_port()}", "topic": topic}).status()


@pytest.fixture
def kafka(tmp_path):
    needs(shutil.which("kcat"), "needs kcat on PATH")
    log = tmp_path / "kcat.log"
    # With this option the client ignores the address that it is given, and starts the mock on a loopback port.
    command = ["kcat", "-b", f"127.0.0.1:{free_port()}", "-X", "test.mock.num.brokers=1", "-P", "-t", "idle"]
    with log.open("w") as errors, running(command, stdin=subprocess.PIPE, stderr=errors) as process:
        yield until(lambda: re.search(r"replaced with (127\.0\.0\.1:\d+)", log.read_text()))[1]
        process.kill()


@pytest.mark.slow
def test_kafka(make_hub, kafka):
    hub = make_hub(events={"url": f"kafka://{kafka}", "kinds": "call"})
    callers = [f"caller{number}" for number in range(30)]
    for caller in callers:
        hub.as_caller(caller).requires().call("hub_status")

    def consumed():
        command = ["kcat", "-b", kafka, "-C", "-t", "requisite-hub", "-o", "beginning", "-e", "-q"]
        lines = subprocess.run(command, capture_output=True, timeout=60).stdout.splitlines()
        return len(lines) >= len(callers) and [json.loads(line)["caller"] for line in lines]

    assert until(consumed, 40) == callers


@pytest.fixture
def rabbitmq(tmp_path):
    program = needs(shutil.which("rabbitmq-server"), "needs rabbitmq-server on PATH")
    port, mapper = free_port(), free_port()
    (tmp_path / "rabbit.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{port}\n")
    settings = {
        "CONFIG_FILE": tmp_path / "rabbit.conf",
        "MNESIA_BASE": tmp_path / "data",
        "LOG_BASE": tmp_path,
        "ENABLED_PLUGINS_FILE": tmp_path / "plugins",
        "NODENAME": "test@localhost",
        "DIST_PORT": free_port(),
        "SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1} +S 1:1 +sbwt none",
    }
    env = os.environ | {f"RABBITMQ_{name}": str(value) for name, value in settings.items()}
    env |= {"HOME": str(tmp_path), "ERL_EPMD_PORT": str(mapper), "ERL_EPMD_ADDRESS": "127.0.0.1"}
    with running(["epmd"], env=env):  # Erlang would otherwise start one that outlives the test.
        until(lambda: listening(mapper))
        with running([program], env=env, stdout=subprocess.DEVNULL, start_new_session=True) as process:
            try:
                until(lambda: listening(port), 200)
                yield f"amqp://guest:guest@127.0.0.1:{port}/"
            finally:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.timeout(300)
async def test_rabbitmq_with_another_consumers_queue_full(make_hub, rabbitmq):
    import aio_pika

    async with await aio_pika.connect(rabbitmq) as connection, asyncio.timeout(60):
        channel = await connection.channel()
        queue = await channel.declare_queue(exclusive=True)
        full = await channel.declare_queue(
            exclusive=True, arguments={"x-max-length": 1, "x-overflow": "reject-publish"}
        )
        for each in queue, full:
            await each.bind(await channel.declare_exchange("requisite-hub", "topic", durable=True), "call")
        hub = make_hub(mcpServers={"a": server("a")}, events=rabbitmq)
        callers = [f"caller{number}" for number in range(30)]
        async with queue.iterator(no_ack=True) as messages:
            for batch in callers[:10], callers[10:20], callers[20:]:
                for caller in batch:
                    await hub.as_caller(caller).requires().acall("hub_status")
                assert [json.loads((await anext(messages)).body)["caller"] for _ in batch] == batch
        await asyncio.to_thread(until, lambda: "rejects events" in str(hub.status()["problems"]))
