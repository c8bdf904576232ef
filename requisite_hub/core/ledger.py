"""What a run has done and spent, the runs inside it included."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from requisite_hub._runtime.codec import Json
from requisite_hub.core.usage import Usage
from requisite_hub.errors import ConfigError, LimitError

_NOTICES = 20
"""The most that a run passes on. A Map could bring one for each item."""


class BudgetError(LimitError):
    """A run has spent its `budget_usd`, or cannot tell what it spends."""

    @classmethod
    def unpriced(cls, run: str, model: str) -> "BudgetError":
        """Makes the error for a model whose price is not known."""
        return cls(
            f"'{run}' has a budget_usd, but the price of {model} is not known. "
            "Give its provider a price for it, or remove the budget."
        )


@dataclass(slots=True)
class TraceStep:
    """One step that a run took: a model call, a tool call or a function."""

    run: str
    """The name of the agent or workflow that took the step."""
    kind: str
    name: str
    seconds: float
    source: str | None = None
    """Who answered: a tool's source, or the model."""
    usage: Usage | None = None
    cost_usd: float | None = None
    item: str | None = None
    """The id of the `Map`'s item that took it, if that was queued."""

    def to_json(self) -> Json:
        """Returns the step as plain JSON values."""
        return {**{key: getattr(self, key) for key in self.__slots__}, "usage": self.usage and dict(vars(self.usage))}

    @classmethod
    def from_json(cls, data: Json) -> "TraceStep":
        """Reads what `to_json` wrote."""
        return cls(**{**data, "usage": data["usage"] and Usage(**data["usage"])})


@dataclass
class Ledger:
    name: str
    parent: "Ledger | None" = None
    budget_usd: float | None = None
    trace: list[TraceStep] = field(default_factory=list)
    artifacts: dict[str, str] = field(default_factory=dict)
    priced_usd: float = 0.0
    """What the models with a known price have cost."""
    own_usd: float = 0.0
    """The part of that which no queued item has spent."""
    shared_usd: float | None = None
    """What all hubs have spent of its budget, as of the last look. None unless queued items spend of it."""
    key: str = ""
    """What the store knows its budget by."""
    unpriced: str | None = None
    """A model that was used and has no known price."""
    stopped: bool = False
    """The run, and those inside it, are to end before their next step."""
    ended: bool = False
    fresh_steps: int = 0
    replayed_steps: int = 0
    written: list[tuple[str, str]] = field(default_factory=list)
    """The kind and name of each step that may have changed something."""
    notices: dict[str, None] = field(default_factory=dict)
    """What came with the answers to workflows' calls, which no model of the run has seen."""
    _successor: "Ledger | None" = None

    @property
    def is_over(self) -> bool:
        return any(ledger.ended for ledger in self.outward())

    @property
    def is_stopped(self) -> bool:
        return self.stopped or (self.parent is not None and self.parent.is_stopped)

    @property
    def usage(self) -> Usage:
        counts = [vars(step.usage).values() for step in self.trace if step.usage]
        return Usage(*map(sum, zip(*counts, strict=True)))

    @property
    def cost_usd(self) -> float | None:
        return None if self.unpriced else self.priced_usd

    @property
    def spent_usd(self) -> float:
        """What counts against its budget."""
        return max(self.priced_usd, self.shared_usd or 0.0)

    @property
    def notice(self) -> str | None:
        return " ".join(self.notices) or None

    def outward(self) -> Iterator["Ledger"]:
        ledger: Ledger | None = self
        while ledger:
            yield ledger
            ledger = ledger.parent

    def afterwards(self) -> "Ledger":
        """Returns the ledger that work goes on once this one is over. All such work shares what the budget has left."""
        if not self.is_over:
            return self
        if self._successor is None:
            parent = self.parent.afterwards() if self.parent else None
            self._successor = Ledger(self.name, parent, self.budget_usd, priced_usd=self.spent_usd)
        return self._successor.afterwards()

    def record(self, step: TraceStep) -> None:
        for ledger in self.outward():
            ledger.trace.append(step)
            if step.cost_usd is not None:
                ledger.priced_usd += step.cost_usd
                if step.item is None:
                    ledger.own_usd += step.cost_usd
            elif step.kind == "model":
                ledger.unpriced = step.source or step.name

    def note_notice(self, notice: str) -> None:
        for ledger in self.outward():
            if len(ledger.notices) < _NOTICES:
                ledger.notices[notice] = None

    def limit(self, budget: float | None) -> None:
        """Bounds the run by this budget too."""
        if budget is None:
            return
        if not (isinstance(budget, int | float) and budget >= 0):
            raise ConfigError(f"budget_usd is {budget!r}. Give a number of dollars, from 0 up.")
        if self.budget_usd is None or budget < self.budget_usd:
            self.budget_usd = budget

    def record_free(self, steps: list[TraceStep]) -> None:
        """Records steps that cost nothing."""
        for ledger in self.outward():
            ledger.trace += steps

    def count_step(self, *, fresh: bool) -> None:
        for ledger in self.outward():
            ledger.fresh_steps += fresh
            ledger.replayed_steps += not fresh

    def note_write(self, kind: str, name: str) -> None:
        for ledger in self.outward():
            ledger.written.append((kind, name))

    def keep(self, artifact: str, text: str) -> None:
        for ledger in self.outward():
            ledger.artifacts[artifact] = text

    def check_budget(self, *, spending_more: bool) -> None:
        """An answer that is already paid for may pass the budget. It may not be of unknown cost."""
        for ledger in self.outward():
            if ledger.budget_usd is None:
                continue
            if ledger.unpriced:
                raise BudgetError.unpriced(ledger.name, ledger.unpriced)
            if spending_more and ledger.spent_usd >= ledger.budget_usd:
                raise BudgetError(
                    f"'{ledger.name}' has spent ${ledger.spent_usd:.4g} of its ${ledger.budget_usd:g} "
                    "and is not finished. Raise its budget_usd."
                )
