"""An agent or workflow of the hub that this one is connected to. It runs like any other, through that hub's tool."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NoReturn, Unpack

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json
from requisite_hub.agents import listening
from requisite_hub.agents.publishing import PROMPT_INPUT, RUNNABLE_KEY
from requisite_hub.agents.startable import RunOptions, Startable
from requisite_hub.agents.watcher import WatcherHost, current_watcher
from requisite_hub.core.calls import (
    RESULT_KEY,
    RUN_KEY,
    STORE_AWAY,
    WAIT_KEY,
    answer_to,
    unfinished_run,
    when_its_store_is_back,
)
from requisite_hub.core.context import LOCAL, CallContext, Caller, Host, Scope
from requisite_hub.core.ledger import TraceStep
from requisite_hub.core.questions import Question, RunError
from requisite_hub.core.results import Result
from requisite_hub.core.run_results import RunControl
from requisite_hub.core.runs import Binding, Run, Runner, RunResult
from requisite_hub.core.templates import text_of
from requisite_hub.core.usage import Usage
from requisite_hub.errors import ConfigError, ProtocolError, ToolError
from requisite_hub.models import batches
from requisite_hub.models.structured import Output
from requisite_hub.policy.approvals import NO_APPROVALS_KEY
from requisite_hub.upstream.external import ExternalServer
from requisite_hub.wire import protocol
from requisite_hub.workflows.code import WRITES
from requisite_hub.workflows.inputs import InputType

_WAIT_SECONDS = 30
_READS = Scope()
_WRITES = Scope(own=(WRITES,))


def stands_for(definition: Json, kind: str) -> bool:
    """Returns whether a tool is an `agent` or a `workflow`. An older hub does not say which, so its may be either."""
    if about := _about(definition):
        return about.get("kind") == kind
    return "conversation" in definition["inputSchema"].get("properties", ())


def _about(definition: Json) -> Json:
    about = (definition.get("_meta") or {}).get(RUNNABLE_KEY)
    return about if isinstance(about, dict) else {}


def _kept_apart(options: Json, caller: Caller) -> Json:
    """To the other hub all of this one's users are one caller, so their ids must not meet there."""
    if caller is LOCAL:
        return options
    given = [name for name in ("session_id", "key") if options.get(name) not in (None, "")]
    return options | {name: files.fingerprint(caller.id, str(options[name])) for name in given}


class RemoteRunnable(Startable[Any, Any]):
    def __init__(self, kind: str, definition: Json, there: Binding, server: Callable[[], ExternalServer]) -> None:
        """`there` is the connected hub. It stays the way to the tool, whichever hub this is added to."""
        about = _about(definition)
        self.name = definition["name"]
        self.kind = kind
        self.description = definition.get("description", "")
        self.binding = there
        self._there = there
        self._server = server
        self._definition = definition
        self._is_kept = about.get("durable") is True
        """Whether it is durable on its own hub. This one keeps nothing of it."""
        self._wrapped = about.get("wrapped") is True
        self._running = {}
        schema = definition["inputSchema"]
        fields = schema.get("properties", {})
        self._input = None if fields.keys() == PROMPT_INPUT["properties"].keys() else InputType(self.name, schema)
        offered = {"session_id": "conversation" in fields, "output": "outputSchema" in definition}
        offered |= dict.fromkeys(("key", "budget_usd", "read_only"), bool(about))
        self._takes = tuple(option for option, taken in offered.items() if taken)

    def stream(self, prompt: Any = "", **options: Unpack[RunOptions]) -> Iterator[Any]:
        """Runs, and yields an agent's answer or a workflow's result, in one piece."""
        return batches.iterate(self.listen(prompt, dict(options), self._pick(), answers=self.kind == "workflow"))

    def astream(self, prompt: Any = "", **options: Unpack[RunOptions]) -> AsyncIterator[Any]:
        """Does what `stream` does, in async code."""
        return batches.aiterate(self.listen(prompt, dict(options), self._pick(), answers=self.kind == "workflow"))

    def _pick(self) -> listening.Pick[Any]:
        return listening.Words() if self.kind == "agent" else listening.updates

    def scope(self, runner: Runner) -> Scope:
        return _READS if self._only_reads else _WRITES

    @property
    def _only_reads(self) -> bool:
        return (self._definition.get("annotations") or {}).get("readOnlyHint") is True

    def tool_definition(self) -> Json:
        return {key: self._definition[key] for key in ("name", "description", "inputSchema") if key in self._definition}

    def read_call(self, arguments: Json, meta: Json) -> tuple[str, Json]:
        if self._input is None:
            return super().read_call(arguments, {})
        return text_of(arguments), {}

    def _refusal(self, option: str) -> str:
        return f"'{self.name}' runs on another hub, which cannot be given '{option}' for it."

    async def _conversations(self) -> NoReturn:
        raise ConfigError(f"'{self.name}' keeps its conversations on another hub. List and forget them there.")

    async def _forget(self, session_id: object) -> NoReturn:
        await self._conversations()

    def _check_key(self, key: object) -> None:
        if not self._is_kept:
            super()._check_key(key)

    def _read(self, prompt: Any, options: Json) -> str:
        if self._input:
            return text_of(self._input.read(prompt))
        if not isinstance(prompt, str):
            raise ConfigError(f"'{self.name}' runs on another hub, which takes only text as its prompt.")
        return prompt

    def _typed(self, kind: Any, result: RunResult) -> RunResult:
        if kind is not None and result.status == "done":
            result.output = Output.of(kind).parse(result.content)
        return result

    def _arguments(self, prompt: str, options: Json) -> Json:
        arguments = self._input.read(prompt) if self._input else {"prompt": prompt}
        if options.get("session_id") and "session_id" in self._takes:
            arguments["conversation"] = str(options["session_id"])
        return arguments

    def _context_there(self, options: Json, **meta: object) -> CallContext:
        context = self._there.context()
        passed = {key: options[key] for key in ("key", "budget_usd", "read_only") if key in options}
        context.relay = {"_meta": {RUNNABLE_KEY: {"name": self.name, **passed}, **meta}}
        return context

    async def _launch(self, runner: Runner, prompt: str, context: CallContext, options: Json) -> RunResult:
        if not self._is_kept or context.run:
            if "key" in options:
                raise ConfigError("A run inside another takes no key. Give the outermost run one.")
            return await super()._launch(runner, prompt, context, options)
        options = _kept_apart(options, context.caller)
        there = self._context_there(options, **{WAIT_KEY: 0})
        client, arguments = self._there.runner.client, self._arguments(prompt, options)
        first = await client.call(self.name, arguments, there)
        if RUN_KEY not in first.meta:
            raise ToolError(first.text)
        control = _RemoteRun(self, first.meta[RUN_KEY])
        watcher = current_watcher()
        assert watcher is not None  # Every run that is part of no other has one.
        watcher.begin(control.id, control)
        self._running[stop := watcher.stopper()] = context.caller.id
        try:
            if first.error_kind == STORE_AWAY:  # Only the store knows whether its key had other input.
                await control.look(0)  # This waits out the outage, in which each call would be kept on disk.
                first = await when_its_store_is_back(client, self.name, arguments, there)
            return await control.result() if unfinished_run(first) else self._result_of(first)
        finally:
            del self._running[stop]

    async def _control(self, runner: Runner, run_id: str, context: CallContext) -> RunControl:
        return _RemoteRun(self, run_id)

    async def execute(self, prompt: str, run: Run, **options: Any) -> RunResult:
        options = _kept_apart(options, run.context.caller)
        run.ledger.limit(options.get("budget_usd"))
        left = [each.budget_usd - each.spent_usd for each in run.ledger.outward() if each.budget_usd is not None]
        if left:
            options["budget_usd"] = max(min(left), 0)
        if run.context.profile.read_only:
            options["read_only"] = True
        host = run.context.host
        meta = {}
        if (watcher := current_watcher()) and watcher.answers and not host.can("elicitation/create"):
            host = WatcherHost(watcher, self.name)
            meta[NO_APPROVALS_KEY] = not self._is_kept  # Python code is not asked for a plain run's, there as here.
        there = self._context_there(options, **meta)
        there.host = host
        there.progress = run.context.progress
        there.pauses = run.context.pauses
        there.depth = run.context.depth

        async def call() -> Json:
            result = await answer_to(self._there.runner.client, self.name, self._arguments(prompt, options), there)
            return result.to_dict()

        cut = asyncio.timeout(None)
        try:
            with self._executing(run, lambda status: run.result("", [], status=status), lambda: cut.reschedule(0)):
                async with cut:
                    answer = Result(await run.step("tool", self.name, call, repeatable=self._only_reads))
                if spent := answer.meta.get(RESULT_KEY):
                    usage = Usage.from_json(spent["usage"])
                    run.ledger.record(TraceStep(run.name, "model", self.name, 0, self.name, usage, spent["cost_usd"]))
                result = self._result_of(answer)
        except TimeoutError:
            if not cut.expired():
                raise
            return run.result("", [], status="stopped")
        result.run_id = run.id
        result.trace = run.ledger.trace
        return result

    def _result_of(self, answer: Result) -> RunResult:
        """Reads the tool's result. Raises if the run failed."""
        about = answer.meta.get(RESULT_KEY) or {}
        result = RunResult[Any](
            str(answer.content[0].get("text", "")) if answer.content else "",
            about.get("tool_calls_executed", []),
            Usage.from_json(about.get("usage") or {}),
            about.get("cost_usd"),
            status=about.get("status", "done"),
            run_id=answer.meta.get(RUN_KEY, ""),
            notice=answer.notice,
        )
        if unfinished_run(answer):
            result.status = answer.structured["status"]
            result.waiting_for = [Question(**question) for question in about.get("waiting_for", ())]
            result.content = result.question or ""
        elif result.status in ("truncated", "refused"):
            result.content = result.content.partition("\n")[2]  # The first line says that it is incomplete.
        elif answer.is_error and result.status != "stopped":
            raise ToolError(answer.text)
        elif answer.structured is not None:
            result.structured = answer.structured
            result.output = answer.structured["value"] if self._wrapped else answer.structured
        if len(answer.content) > 1:
            result.caveat = answer.content[1].get("text")
        return result


class _RemoteRun:
    """Steers a durable run on the other hub: `hub_run` waits for it, and MCP's task methods answer and stop it."""

    def __init__(self, runnable: RemoteRunnable, id: str) -> None:
        self._runnable = runnable
        self.id = id
        self._stopped = False

    async def look(self, seconds: float) -> Result:
        context = self._runnable._context_there({}, **{WAIT_KEY: seconds})
        return await when_its_store_is_back(
            self._runnable._there.runner.client, "hub_run", {"run_id": self.id}, context
        )

    async def result(self) -> RunResult:
        while True:
            answer = await self.look(_WAIT_SECONDS)
            if answer.error_kind == "run_cancelled":
                if not self._stopped:
                    raise RunError(answer.text)
                return RunResult("", status="stopped", run_id=self.id)
            result = self._runnable._result_of(answer)
            if result.status != "running":
                return result

    async def answer(self, question: Question, reply: Json) -> None:
        standing = await self.look(0)
        waiting = self._runnable._result_of(standing).waiting_for if unfinished_run(standing) else []
        if question.id not in [each.id for each in waiting]:
            raise RunError("This question is no longer open: it was answered, or its run has ended.")
        await self._request("tasks/update", inputResponses={question.id: reply})

    async def stop(self) -> None:
        self._stopped = True
        await self._request("tasks/cancel")

    async def _request(self, method: str, **params: object) -> None:
        context = self._runnable._there.context()
        context.host = _TaskHolder()
        context.direct = True
        try:
            await self._runnable._server().relay(method, {"taskId": self.id, **params}, context)
        except ProtocolError as error:
            if error.code != protocol.INVALID_PARAMS:
                raise
            raise RunError(str(error)) from error


class _TaskHolder(Host):
    capabilities = {"extensions": {protocol.TASKS_EXTENSION: {}}}  # noqa: RUF012
    modern = True
