"""What every run goes through, plain or durable: its context, the checks of its rights, and its events."""

import asyncio
import copy
import functools
import itertools
import secrets
from time import perf_counter

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.runs import Run, Runnable, Runner, RunResult
from requisite_hub.core.schemas import as_json
from requisite_hub.core.steps import Steps
from requisite_hub.errors import CapabilityError
from requisite_hub.models.errors import OutputError
from requisite_hub.runs.needs import RunNeeds

_BULKY = ("images", "files")


def _as_shown(prompt: str, options: Json) -> Json:
    """Returns all that a run starts from, so that a yes to it covers no other input."""
    shown: Json = {"prompt": prompt}
    for key in ("state", "instructions", "messages", "images", "files"):
        if options.get(key) and not callable(options[key]):
            value = as_json(options[key], fallback=str)
            shown[key] = f"{len(value)}, with the digest {files.fingerprint(value)}" if key in _BULKY else value
    return shown


class RunExecutor:
    def __init__(self, needs: RunNeeds, runner: Runner) -> None:
        self._guard = needs.guard
        self._events = needs.environment.events
        self._runner = runner

    def prepare(
        self, runnable: Runnable, context: CallContext, steps: Steps, id: str | None = None, parent: str | None = None
    ) -> Run:
        if context.run and not steps.durable:
            steps = copy.copy(steps)  # Plain branches share theirs, and each run has its own scope.
        outward = context.progress
        count = itertools.count(1)

        def report(message: str) -> None:
            if outward:
                outward(next(count), None, message)

        meta = (context.relay or {}).get("_meta")
        inner = context.but(
            scope=runnable.scope(self._runner),
            depth=context.depth + 1,
            needs_approval=True,
            direct=False,
            pinned=None,
            relay={"_meta": meta} if meta else None,
            progress=outward and (lambda done, total, message: report(message or f"{done:g} of {total or '?'}")),
            granted=set() if context.granted is None else context.granted,
        )
        inner.run = run = Run(id or secrets.token_hex(8), runnable.name, self._runner, inner, steps, report)
        steps.safe_to_repeat = functools.partial(self._safe_to_repeat, inner)
        run.parent_id = context.run.id if context.run else parent
        return run

    async def _safe_to_repeat(self, context: CallContext, name: str) -> bool:
        entry = await self._guard.entry(name, context)
        return entry is not None and entry.safe_to_repeat

    async def require(self, runnable: Runnable, context: CallContext) -> None:
        """Raises `CapabilityError` if a run would lack what it requires."""
        await self._guard.require(context.but(scope=runnable.scope(self._runner)))

    async def admit_step(self, run: Run) -> None:
        """Looks the caller's rights up afresh. If they have lapsed, a durable run waits and a plain one fails."""
        if run.steps.durable:
            await run.steps.share_spending(run.ledger)
        for attempt in itertools.count():
            with run.steps.preparing():
                why = await self._guard.lapse(run.context, run.steps.confirmed_at)
            if why is None:
                return
            if not await run.steps.wait_for_rights(run.name, why, attempt):
                raise CapabilityError(f"'{run.name}' cannot go on. {why}")

    async def execute(
        self, runnable: Runnable, prompt: str, run: Run, options: Json, *, admitted: bool = True
    ) -> RunResult:
        """Does the work. A run that is not `admitted` first passes the checks of a call by name."""
        facts: Json = {"run": run.id, "name": run.name, "kind": runnable.kind, "caller": run.context.caller.id}
        facts["parent"] = run.parent_id
        async with run.steps.checking("function", run.name):
            if run.context.scope and run.context.scope.starts:
                await run.steps.admit(run.name, functools.partial(self._guard.admit_members, run.context))
            if not admitted:
                given = _as_shown(prompt, options) if run.context.profile.approve else {"prompt": prompt}
                check = functools.partial(self._guard.admit_run, run.name, given, run.context)
                await run.steps.admit(run.name, check)
            await self._require(run)
        self._events.emit("run_started", **facts)
        started = perf_counter()
        ending = {"status": "failed"}
        try:
            result = await runnable.execute(prompt, run, **options)
            await run.steps.share_spending(run.ledger)
            ending = {"status": "done", "content": result.content}
            self._events.emit("message", **facts, content=result.content)
            return result
        except Exception as error:
            if isinstance(error, OutputError):
                run.steps.note_unfit_answer(error)
            await run.steps.share_spending(run.ledger)
            raise
        except asyncio.CancelledError:
            ending = {"status": "paused" if run.steps.resting else "cancelled"}
            raise
        finally:
            seconds = perf_counter() - started
            self._events.emit("run_ended", **facts, **ending, seconds=seconds, cost_usd=run.ledger.cost_usd)

    async def _require(self, run: Run) -> None:
        for attempt in itertools.count():
            try:
                with run.steps.preparing():
                    await self._guard.require(run.context)
                return
            except CapabilityError as error:
                if await self._is_own_doing(run) or not await run.steps.try_again(run.name, str(error), attempt):
                    raise

    async def _is_own_doing(self, run: Run) -> bool:
        """Returns whether only `read_only` or a policy keeps it from what it requires. No wait would mend that."""
        callers = run.context.profile
        while callers.parts:
            callers = callers.parts[0]
        if callers is run.context.profile or not run.steps.durable:
            return False
        try:
            with run.steps.preparing():
                await self._guard.require(run.context.but(profile=callers))
        except CapabilityError:
            return False
        return True
