"""What the dashboard asks for, cut down to what its visitor may see and do."""

import asyncio
import contextlib
import time
import zlib
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from starlette.types import Receive

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, encode
from requisite_hub._runtime.version import __version__
from requisite_hub.core.context import CallContext, Verdict
from requisite_hub.core.tools import Permission
from requisite_hub.errors import HubError, describe
from requisite_hub.serving.dashboard.board import Backstage, Board, RunRecords, may_see
from requisite_hub.serving.dispatch import needed
from requisite_hub.serving.gate import TurnedAway

PACE = 0.75
"""Seconds between a page's updates. The hub does the waiting, as a browser stalls the timers of a hidden tab."""
LOG_LINES = 300
RUNS, WAITING_RUNS = 50, 200
STORE_PATIENCE = 5
_VERDICTS: dict[str, Verdict] = {"approve": True, "run": "run", "deny": False}


@dataclass(frozen=True)
class PageRequest:
    context: CallContext
    given: Json
    """The query, or the body."""
    unlocked: bool
    """Whether it came with the secret, which shows that a person is there."""
    authenticated: bool
    receive: Receive

    @property
    def may_read_logs(self) -> bool:
        """All callers' processes of a server write to one log."""
        return self.context.profile.admin or not self.authenticated

    def need_secret(self, doing: str) -> None:
        if not self.unlocked:
            raise TurnedAway(403, f"{doing} needs the secret that the hub printed when it started.")


class Api:
    def __init__(self, backstage: Backstage, board: Board, draining: asyncio.Event) -> None:
        self._hub, self._board, self._draining = backstage, board, draining
        self.routes: dict[tuple[str, str], Callable[[PageRequest], Awaitable[Json]]] = {
            ("GET", "state"): self._state,
            ("GET", "tools"): self._tools,
            ("GET", "log"): self._log,
            ("GET", "run"): self._run,
            ("POST", "unlock"): self._unlock,
            ("POST", "call"): self._call,
            ("POST", "approval"): self._decide,
            ("POST", "run"): self._decide_run,
        }

    async def _state(self, visit: PageRequest) -> Json:
        context, after = visit.context, 0.0
        if visit.unlocked:
            self._board.note_watcher(context)
        if "after" in visit.given:
            with contextlib.suppress(ValueError):
                after = float(visit.given["after"])
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._draining.wait(), PACE)
        if self._draining.is_set():
            raise TurnedAway(503, "The hub is stopping.")
        report, runs, waiting = await self._hub.report(context), [], []
        try:
            if records := self._hub.runs(context):
                async with asyncio.timeout(STORE_PATIENCE):
                    runs, waiting = await records.alist(RUNS), await records.alist(WAITING_RUNS, status="waiting")
        except (HubError, TimeoutError) as error:  # The rest of the page matters most when the store is down.
            why = f": {describe(error)}" if visit.may_read_logs else "."
            report["problems"].append(f"The runs cannot be read{why}")
        approvals = [
            {"id": held.id, **vars(held.approval)}
            for held in self._hub.approvals.waiting.values()
            if may_see(context, held.approval.caller) and not held.verdict.done()
        ]
        return {
            **report,
            "version": __version__,
            "now": time.time(),
            "caller": context.caller.id,
            "profile": context.profile.name,
            "admin": context.profile.admin,
            "unlocked": visit.unlocked,
            "logs": visit.may_read_logs,
            "tools": zlib.crc32(encode(self._hub.guard.view(context).definitions)),
            "calls": [{"time": call.time, **call.data} for call in self._board.calls(context, after)],
            "approvals": approvals,
            "runs": [run | {"waiting_for": []} for run in runs],
            "waiting": [_without(approvals, run) for run in waiting],
        }

    async def _tools(self, visit: PageRequest) -> Json:
        entries = sorted(self._hub.guard.view(visit.context).entries.values(), key=lambda entry: entry.name)
        return {"tools": [entry.definition | {"permission": entry.permission.value} for entry in entries]}

    async def _log(self, visit: PageRequest) -> Json:
        name = needed(visit.given, "server")
        if not visit.may_read_logs:
            raise TurnedAway(403, "A server's log covers every caller, so it needs a profile with admin: true.")
        for server in self._hub.guard.servers(visit.context):
            if server.name == name:
                return {"lines": await portal.in_thread(server.log.tail, LOG_LINES)}
        raise TurnedAway(404, "There is no such server.")

    def _records(self, visit: PageRequest) -> RunRecords:
        if (records := self._hub.runs(visit.context)) is None:
            raise TurnedAway(404, "There is no such run.")
        return records

    async def _run(self, visit: PageRequest) -> Json:
        run = await self._records(visit).ashow(needed(visit.given, "id"))
        return {key: run[key] for key in ("id", "started", "ended", "steps", "error")}

    async def _unlock(self, visit: PageRequest) -> Json:
        if not visit.unlocked:
            raise TurnedAway(403, "That is not the secret. The hub printed it when it started.")
        self._board.note_watcher(visit.context)
        return {}

    async def _call(self, visit: PageRequest) -> Json:
        """No host approved this call, and the hand on the mouse may be a model's."""
        name, arguments = needed(visit.given, "name"), needed(visit.given, "arguments", dict)
        context = visit.context.but(needs_approval=True)
        entry = await self._hub.guard.entry(name, context)
        if entry is None:
            raise TurnedAway(404, f"Unknown tool '{name[:200]}'.")
        if entry.permission is not Permission.READ_ONLY:
            visit.need_secret("Trying a tool that may change things")
        started = time.perf_counter()
        calling = asyncio.ensure_future(self._hub.client.call(name, arguments, context))
        leaving = asyncio.ensure_future(visit.receive())
        try:
            await asyncio.wait([calling, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await portal.stop(calling, leaving)
        if calling.cancelled():
            raise TurnedAway(400, "The call was cancelled.")
        result = calling.result()
        return {"result": result.to_dict(), "source": result.source, "seconds": time.perf_counter() - started}

    async def _decide(self, visit: PageRequest) -> Json:
        visit.need_secret("Deciding an approval")
        verdict = _VERDICTS[_one_of(_VERDICTS, visit)]
        waiting = self._hub.approvals.waiting.get(needed(visit.given, "id"))
        if waiting is None or waiting.verdict.done() or not may_see(visit.context, waiting.approval.caller):
            raise TurnedAway(404, "That call is no longer waiting.")
        waiting.verdict.set_result(verdict)
        asked = waiting.approval
        self._record(visit, tool=asked.tool, run=asked.run_id, of=asked.caller)
        return {}

    async def _decide_run(self, visit: PageRequest) -> Json:
        visit.need_secret("Deciding about a run")
        records, run = self._records(visit), needed(visit.given, "id")
        if (verdict := _one_of(("approve", "deny", "cancel"), visit)) == "cancel":
            decided = await records.acancel(run)
        elif verdict == "deny":  # Naming the question keeps a click from answering one that came after it.
            decided = await records.adeny(run, question=needed(visit.given, "question"))
        else:
            answer = needed({"answer": {}} | visit.given, "answer", dict)
            decided = await records.aapprove(run, answer, question=needed(visit.given, "question"))
        self._record(visit, run=run, of=decided["caller"])
        return {}

    def _record(self, visit: PageRequest, **about: object) -> None:
        self._hub.events.emit("decision", caller=visit.context.caller.id, verdict=visit.given["verdict"], **about)


def _without(approvals: list[Json], run: Json) -> Json:
    """A plain run of this hub's asks both here and through the store. One row will do."""
    here = [(one["caller"], one["tool"], one["arguments"]) for one in approvals if one["run_id"] and not run["durable"]]
    others = [one for one in run["waiting_for"] if (run["caller"], one["name"], one["arguments"]) not in here]
    return run | {"waiting_for": others}


def _one_of(choices: Collection[str], visit: PageRequest) -> str:
    if (verdict := needed(visit.given, "verdict")) not in choices:
        raise TurnedAway(400, f"'verdict' must be one of {', '.join(choices)}.")
    return str(verdict)
