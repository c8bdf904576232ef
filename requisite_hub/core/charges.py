"""Counts a request to a model that is no step of a run, such as an embedding, against the call that it is made for."""

import time
from dataclasses import dataclass

from requisite_hub.core.home import ENCLOSING, run_around
from requisite_hub.core.ledger import BudgetError, TraceStep
from requisite_hub.core.runs import Run, Runner, tell_of_step
from requisite_hub.core.usage import Usage


@dataclass(frozen=True)
class Charge:
    name: str
    caller: str
    runner: Runner
    run: Run | None
    started: float

    def record(self, model: str, usage: Usage, cost_usd: float | None) -> None:
        seconds = time.perf_counter() - self.started
        step = TraceStep(self.run.name if self.run else "", "model", self.name, seconds, model, usage, cost_usd)
        if self.run:
            self.run.ledger.record(step)
        tell_of_step(self.runner.events, step, self.run.id if self.run else None, self.caller)


async def admit_charge(name: str, *, unpriced: str | None = None) -> Charge | None:
    """Raises `LimitError` if the budget or the caller's day is spent. Outside any call there is nobody to charge.

    `unpriced` names the model if its price is not known. This runs on the hub's loop.
    """
    context = ENCLOSING.get()
    if context is None or context.home is None:
        return None
    runner: Runner = context.home.runner()
    run = run_around(context)
    if run:
        run.ledger.check_budget(spending_more=True)
        for ledger in run.ledger.outward():
            if unpriced and ledger.budget_usd is not None:
                raise BudgetError.unpriced(ledger.name, unpriced)
    for gate in runner.model_gates:
        await gate(context)
    return Charge(name, context.caller.id, runner, run, time.perf_counter())
