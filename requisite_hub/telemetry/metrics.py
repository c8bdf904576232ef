"""Adds up calls and events for Prometheus. Its client library is loaded only to write the page."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime.redaction import redact
from requisite_hub.core.events import Event, Events
from requisite_hub.telemetry.call_log import CallLog, LoggedCall

if TYPE_CHECKING:
    from prometheus_client import Metric

    from requisite_hub.telemetry.exporter import Exporter

BUCKETS = (0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
MOST_SERIES = 5000
OTHER = "(other)"

Labels = tuple[str | None, ...]
_COUNTERS = {
    "failovers": ("Calls that a source failed, and that went on to the next.", ("tool", "source")),
    "approvals": ("Calls that needed a person's approval.", ("tool", "verdict")),
    "tokens": ("Tokens that models read and wrote.", ("model", "direction")),
    "cost_usd": ("The cost of calls to priced models, in US dollars.", ("model",)),
}


class _Timings(dict[Labels, list[float]]):
    """For each set of labels, the count in each bucket and then the sum."""

    def add(self, labels: Labels, seconds: float) -> None:
        if (row := self.get(labels)) is None:
            row = self.setdefault(
                labels if len(self) < MOST_SERIES else (OTHER,) * len(labels), [0] * (len(BUCKETS) + 2)
            )
        row[bisect_left(BUCKETS, seconds)] += 1
        row[-1] += seconds


class Metrics:
    def __init__(self, events: Events, log: CallLog, exists: Callable[[str], bool]) -> None:
        self._log = log
        self._exists = exists
        self._calls, self._runs, self._steps = _Timings(), _Timings(), _Timings()
        self._counts: dict[str, Counter[Labels]] = {name: Counter() for name in _COUNTERS}
        self._unsubscribe = events.subscribe(self._count, "failover", "approval", "step", "run_ended")
        log.on_end = self._count_call  # An event for each call would cost more than the counting.

    def close(self) -> None:
        self._unsubscribe()
        self._log.on_end = None

    def _count_call(self, call: LoggedCall) -> None:
        tool = call.tool
        if call.source is None and not self._exists(tool):
            tool = OTHER  # Callers may make up names without end.
        self._calls.add((tool, call.source, call.outcome), call.seconds)

    def _count(self, event: Event) -> None:
        data, counts = event.data, self._counts
        if event.kind == "failover":
            counts["failovers"][data["tool"], data["source"]] += 1
        elif event.kind == "approval":
            counts["approvals"][data["tool"], "approved" if data["approved"] else "denied"] += 1
        elif event.kind == "run_ended":
            self._runs.add((data["name"], data["status"]), data["seconds"])
        elif data["step"] == "model":
            model, usage = data.get("source") or data["name"], data.get("usage") or {}
            self._steps.add((model,), data["seconds"])
            counts["cost_usd"][model,] += data.get("cost_usd") or 0
            for direction in ("input", "output"):
                counts["tokens"][model, direction] += usage.get(f"{direction}_tokens", 0)

    def page(self, servers: Mapping[str, bool], waiting: int, exporters: Sequence["Exporter"]) -> bytes:
        """In Prometheus's text format. `servers` says whether each is up."""
        from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

        families = list(self._families(servers, waiting, exporters))

        class Collected:
            def collect(self) -> list["Metric"]:
                return families

        registry = CollectorRegistry()
        registry.register(Collected())
        ProcessCollector(registry=registry)
        return generate_latest(registry)

    def _families(
        self, servers: Mapping[str, bool], waiting: int, exporters: Sequence["Exporter"]
    ) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

        def family(kind: Any, name: str, about: str, labels: Sequence[str], rows: dict[Any, Any]) -> "Metric":
            made = kind(f"requisite_hub_{name}", about, labels=labels)
            for values, row in rows.copy().items():
                shown = [redact(value or "").encode(errors="replace").decode() for value in values]
                if kind is HistogramMetricFamily:
                    bounds = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]
                    made.add_metric(shown, list(zip(bounds, accumulate(row[:-1]), strict=True)), row[-1])
                else:
                    made.add_metric(shown, row)
            return made  # type: ignore[no-any-return]

        by_call = ("tool", "source", "outcome")
        totals = {labels: sum(row[:-1]) for labels, row in self._calls.copy().items()}
        yield family(CounterMetricFamily, "calls", "Tool calls that ended.", by_call, totals)
        yield family(HistogramMetricFamily, "call_seconds", "How long tool calls took.", by_call, self._calls)
        yield family(HistogramMetricFamily, "run_seconds", "How long runs took.", ("name", "status"), self._runs)
        yield family(HistogramMetricFamily, "model_seconds", "How long model calls took.", ("model",), self._steps)
        for name, (about, labels) in _COUNTERS.items():
            yield family(CounterMetricFamily, name, about, labels, self._counts[name])
        up = {(name,): int(is_up) for name, is_up in servers.items()}
        yield family(GaugeMetricFamily, "server_up", "0 while a server is down, and otherwise 1.", ("server",), up)
        yield family(GaugeMetricFamily, "approvals_waiting", "Calls that wait for a person.", (), {(): waiting})
        sent = {(box.sink.name,): box.sent for box in exporters}
        dropped = {(box.sink.name,): box.dropped for box in exporters}
        yield family(CounterMetricFamily, "events_sent", "Events written to the audit log or a broker.", ("to",), sent)
        yield family(CounterMetricFamily, "events_dropped", "Events lost while it was unreachable.", ("to",), dropped)
