"""Sends events to Redis, Kafka or RabbitMQ."""

import asyncio
import importlib
import importlib.util
import itertools
import re
import secrets
import ssl
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.errors import ConfigError, missing_extra
from requisite_hub.telemetry.exporter import Line, Sink, off_loop

LARGEST = 2**19
"""Bytes in one event. A broker refuses a message beyond its own limit for ever, which would block all later ones."""
STREAM_LENGTH = 100_000
_KAFKA_TIMEOUT_MS = 8000
"""Less than a batch's time, so that a topic that is missing is named in the error, and does not just time out."""


class Broker(Sink):
    title: str
    extra: str
    module: str
    topics = re.compile(".+")
    topic_rule = ""

    def __init__(self, url: str, topic: str, options: Json, number: int) -> None:
        if importlib.util.find_spec(self.module.partition(".")[0]) is None:
            raise ConfigError(missing_extra(self.title, self.extra))
        self.name = f"{self.title} publisher (events.{number})"
        self._url = url
        self._topic = topic
        self._options = options
        self._library: Any = None
        self._client: Any = None
        self._origin = secrets.token_hex(6)
        self._count = itertools.count(1)
        if not self.topics.fullmatch(topic):
            raise ConfigError(f"{self.title} does not take the topic '{topic}'. {self.topic_rule}")

    def line(self, record: Json) -> bytes:
        record["event_id"] = f"{self._origin}-{next(self._count)}"
        if len(line := super().line(record)) <= LARGEST:
            return line
        small = {key: value for key, value in record.items() if len(Sink.line(self, {key: value})) <= 4096}
        return super().line(small | {"left_out": [key for key in record if key not in small]})

    async def send(self, lines: Sequence[Line]) -> None:
        if self._library is None:  # An import takes long enough to hold up calls.
            self._library = await off_loop(lambda: importlib.import_module(self.module))
        if self._client is None:
            await self._connect()
        await self._publish(lines)

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await self._disconnect(client)

    @abstractmethod
    async def _connect(self) -> None: ...

    @abstractmethod
    async def _publish(self, lines: Sequence[Line]) -> None: ...

    @abstractmethod
    async def _disconnect(self, client: Any) -> None: ...


class Redis(Broker):
    title = "Redis"
    extra = "redis"
    module = "redis.asyncio"

    async def _connect(self) -> None:
        self._client = self._library.from_url(self._url, **self._options)

    async def _publish(self, lines: Sequence[Line]) -> None:
        pipeline = self._client.pipeline(transaction=False)
        for kind, data in lines:
            pipeline.xadd(self._topic, {"event": kind, "data": data}, maxlen=STREAM_LENGTH)
        await pipeline.execute()

    async def _disconnect(self, client: Any) -> None:
        await client.aclose()


class Kafka(Broker):
    title = "Kafka"
    extra = "kafka"
    module = "aiokafka"
    topics = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
    topic_rule = "Use letters, digits, '.', '_' and '-'."

    async def _connect(self) -> None:
        options = {"acks": "all", "request_timeout_ms": _KAFKA_TIMEOUT_MS, **self._options}
        if "SSL" in options.get("security_protocol", ""):
            options["ssl_context"] = await off_loop(ssl.create_default_context)
        servers = self._url.partition("://")[2].rstrip("/").split(",")
        self._client = self._library.AIOKafkaProducer(bootstrap_servers=servers, **options)
        await self._client.start()

    async def _publish(self, lines: Sequence[Line]) -> None:
        # One key, so that one hub's events share a partition and keep their order.
        key = self._origin.encode()
        sending = []
        for kind, data in lines:
            sending.append(await self._client.send(self._topic, data, key, headers=[("event", kind.encode())]))
        await asyncio.gather(*sending)

    async def _disconnect(self, client: Any) -> None:
        await client.stop()


class RabbitMq(Broker):
    title = "RabbitMQ"
    extra = "rabbitmq"
    module = "aio_pika"
    topics = re.compile(r"amq\.topic|(?!amq\.).+")
    topic_rule = "It keeps names that begin with 'amq.' for its own exchanges, of which only amq.topic will do."

    async def _connect(self) -> None:
        self._client = await self._library.connect(self._url, **self._options)
        channel = await self._client.channel()
        self._exchange = await channel.declare_exchange(self._topic, "topic", durable=True)

    async def _publish(self, lines: Sequence[Line]) -> None:
        taken = await asyncio.gather(*(self._confirmed(kind, data) for kind, data in lines))
        self.complaint = None
        if not all(taken):
            self.complaint = (
                f"A queue behind the {self.name} rejects events, and so misses them. It may be full. "
                "Other queues still get them."
            )

    async def _confirmed(self, kind: str, data: bytes) -> bool:
        message = self._library.Message(data, content_type="application/json", delivery_mode=2)
        try:
            await self._exchange.publish(message, kind, mandatory=False)
        except self._library.exceptions.DeliveryError:
            # One queue has rejected it, and the others have it. To send it again would flood those.
            return False
        return True

    async def _disconnect(self, client: Any) -> None:
        await client.close()


_BY_SCHEME: dict[str, type[Broker]] = {
    "redis": Redis,
    "rediss": Redis,
    "kafka": Kafka,
    "amqp": RabbitMq,
    "amqps": RabbitMq,
}


def broker(url: str, topic: str, options: Json, number: int) -> Broker:
    if (kind := _BY_SCHEME.get(url.partition("://")[0])) is None:
        raise ConfigError(f"the URL must start with one of {', '.join(f'{scheme}://' for scheme in _BY_SCHEME)}.")
    return kind(url, topic, options, number)
