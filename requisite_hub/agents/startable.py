"""The ways to run something from Python. Agents and workflows share them, whether plain, durable or remote."""

import contextlib
import functools
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypedDict, Unpack, overload

from typing_extensions import TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.agents import keeping, listening, publishing
from requisite_hub.agents.events import RunEvent
from requisite_hub.agents.handle import RunHandle
from requisite_hub.agents.listening import Listener
from requisite_hub.agents.options import Instructions
from requisite_hub.agents.shared import shared_of
from requisite_hub.agents.watcher import Watcher, WatcherHost, current_watcher
from requisite_hub.config.agents import answer_schema
from requisite_hub.core.context import CallContext
from requisite_hub.core.effects import as_stored
from requisite_hub.core.home import ENCLOSING, inherited
from requisite_hub.core.requisite_spellings import no_attribute, refuse_unknown
from requisite_hub.core.run_results import RunControl, RunResult, RunStatus
from requisite_hub.core.runs import Binding, Run, Runnable, Runner
from requisite_hub.errors import ConfigError, HubError
from requisite_hub.models import batches
from requisite_hub.models.attachments import Files
from requisite_hub.models.messages import Images, Message
from requisite_hub.models.providers import Wanted
from requisite_hub.models.structured import Output
from requisite_hub.store.conversation_index import ConversationInfo

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response

In = TypeVar("In")
T = TypeVar("T", default=Any)
U = TypeVar("U")
LONGEST_KEY = 200


class RunOptions(TypedDict, total=False):
    """The keywords of `run`, `start` and `events`. One that a form cannot honour is refused by name."""

    session_id: str | None
    """The conversation to continue."""
    key: str | None
    """Starts a durable run at most once for this caller and name. The same key with other input is an error."""
    budget_usd: float | None
    """A limit on what this run, and all inside it, may spend."""
    read_only: bool
    """Denies every call that may change something."""
    state: Json | None
    """For an agent, the dictionary that tools and hooks share. For a workflow, the state to start from."""
    messages: Sequence[Message | Mapping[str, Any]]
    """An agent's history to start from. Its system messages replace the instructions."""
    images: Images
    """Images that go to an agent with the prompt."""
    files: Files
    """PDFs, audio, images and text files that go to an agent with the prompt."""
    model: Wanted
    """Takes the place of an agent's model."""
    instructions: Instructions
    """Takes the place of an agent's instructions."""


_OPTIONS = (*RunOptions.__annotations__, "output")


class Startable(Runnable, Generic[In, T]):
    """Something that can be run: an agent or a workflow."""

    output: Any = None
    """The type of its answer, if it has one."""
    _takes: tuple[str, ...] = _OPTIONS
    _running: dict[Callable[[], None], str]
    """What stops each run that is going, and whose it is. The copies that are bound to callers share this."""

    @overload
    def run(self, prompt: In = ..., *, output: type[U], **options: Unpack[RunOptions]) -> RunResult[U]: ...
    @overload
    def run(self, prompt: In = ..., *, output: Any = None, **options: Unpack[RunOptions]) -> RunResult[T]: ...
    def run(self, prompt: Any = "", **options: Any) -> RunResult[Any]:
        """Runs until there is an answer, or a question for a person. `output` gives this run's answer a type."""
        return portal.run(self._run(prompt, options))

    @overload
    async def arun(self, prompt: In = ..., *, output: type[U], **options: Unpack[RunOptions]) -> RunResult[U]: ...
    @overload
    async def arun(self, prompt: In = ..., *, output: Any = None, **options: Unpack[RunOptions]) -> RunResult[T]: ...
    async def arun(self, prompt: Any = "", **options: Any) -> RunResult[Any]:
        """Does what `run` does, in async code."""
        return await portal.hop(self._run(prompt, options))

    @overload
    def start(self, prompt: In = ..., *, output: type[U], **options: Unpack[RunOptions]) -> RunHandle[U]: ...
    @overload
    def start(self, prompt: In = ..., *, output: Any = None, **options: Unpack[RunOptions]) -> RunHandle[T]: ...
    def start(self, prompt: Any = "", **options: Any) -> RunHandle[Any]:
        """Starts a run in the background, and returns as soon as it has its id."""
        return portal.run(self._start(prompt, options))

    @overload
    async def astart(self, prompt: In = ..., *, output: type[U], **options: Unpack[RunOptions]) -> RunHandle[U]: ...
    @overload
    async def astart(self, prompt: In = ..., *, output: Any = None, **options: Unpack[RunOptions]) -> RunHandle[T]: ...
    async def astart(self, prompt: Any = "", **options: Any) -> RunHandle[Any]:
        """Does what `start` does, in async code."""
        return await portal.hop(self._start(prompt, options))

    def events(self, prompt: In | str = "", *, output: Any = None, **options: Unpack[RunOptions]) -> Iterator[RunEvent]:
        """Runs, and yields all that happens from `Started` to `Finished`. Leaving early ends a run that is plain."""
        return batches.iterate(self.listen(prompt, {"output": output, **options}, listening.every, answers=True))

    def aevents(
        self, prompt: In | str = "", *, output: Any = None, **options: Unpack[RunOptions]
    ) -> AsyncIterator[RunEvent]:
        """Does what `events` does, in async code."""
        return batches.aiterate(self.listen(prompt, {"output": output, **options}, listening.every, answers=True))

    def stop(self) -> None:
        """Ends this caller's runs in this process, from any thread. Each returns what it has, as `stopped`."""
        # Stopping takes no rights, so a thread that names nobody may stop the runs of the hub's own user.
        caller = (self._context()[1] if ENCLOSING.get() else self._bound().context()).caller.id

        def stop() -> None:
            for interrupt, owner in list(self._running.items()):
                if owner == caller:
                    interrupt()

        portal.apply(stop)

    def conversations(self) -> list[ConversationInfo]:
        """Lists this caller's conversations with it, each with its `id` and the time when it was `updated`."""
        return portal.run(self._conversations())

    async def aconversations(self) -> list[ConversationInfo]:
        """Does what `conversations` does, in async code."""
        return await portal.hop(self._conversations())

    def forget(self, session_id: str) -> None:
        """Deletes one of this caller's conversations, and with a workflow's those of its members."""
        portal.run(self._forget(session_id))

    async def aforget(self, session_id: str) -> None:
        """Does what `forget` does, in async code."""
        await portal.hop(self._forget(session_id))

    async def _conversations(self) -> list[ConversationInfo]:
        runner, context = self._context()
        return await keeping.conversations(self, shared_of(runner), context.caller.id)

    async def _forget(self, session_id: object) -> None:
        runner, context = self._context()
        await keeping.forget(self, shared_of(runner), context.caller.id, str(session_id))

    async def agui(self, request: "Request") -> "Response":
        """Answers an AG-UI request with a stream of AG-UI events. The thread is one of this caller's conversations."""
        from importlib import import_module  # By name, since that module is built on this one.

        response: Response = await import_module("requisite_hub.agents.agui").respond(self, request)
        return response

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(self, name)

    def _read(self, prompt: Any, options: Json) -> str:
        """Returns the text of what was given as the prompt, and puts whatever else it holds among the options."""
        raise NotImplementedError

    def _bound(self) -> Binding:
        return self.binding or self.default_binding()

    def _context(self) -> tuple[Runner, CallContext]:
        """Something that belongs to no hub runs on the hub of the call that it is part of, if there is one."""
        outer = ENCLOSING.get()
        if self.binding is None and outer and outer.home:
            runner = outer.home.runner()
            return runner, inherited(CallContext(), runner)
        binding = self._bound()
        return binding.runner, inherited(binding.context(), binding.runner, named=binding.named)

    def _checked(self, options: Json) -> Json:
        refuse_unknown("A run", options, _OPTIONS)
        given = {key: value for key, value in options.items() if not _is_default(key, value)}
        for key in given:
            if key not in self._takes:
                raise ConfigError(f"{self._refusal(key)} A run of '{self.name}' takes: {', '.join(self._takes)}.")
        if isinstance(given.get("output"), dict):
            given["output"] = answer_schema(given["output"])
        if "key" in given:
            self._check_key(given["key"])
        return given

    def _refusal(self, option: str) -> str:
        return f"A {self.kind}'s run takes no '{option}'."

    def _check_key(self, key: object) -> None:
        if not isinstance(key, str) or not 0 < len(key) <= LONGEST_KEY:
            raise ConfigError(f"key must be text of 1 to {LONGEST_KEY} characters, such as 'order-7'.")
        if not self.durable:
            raise ConfigError(f"Only a durable run can keep its key, and '{self.name}' is not. Add durable=True.")

    async def _stored(self, options: Json) -> Json:
        """Returns a durable run's options as JSON values."""
        stored = dict(options)
        if "output" in stored and not isinstance(stored["output"], dict):
            from pydantic import TypeAdapter

            Output.of(stored["output"])
            stored["output"] = TypeAdapter(stored["output"]).json_schema()
        for key, value in stored.items():
            try:
                as_stored(value)
            except ValueError as error:
                raise ConfigError(
                    f"'{self.name}' is durable, and its option `{key}` is not JSON, so a restart would lose it: "
                    f"{error}. Use JSON values, or set it on the {self.kind} itself."
                ) from None
        return stored

    async def _begin(self, prompt: Any, options: Json, *, as_host: bool = False) -> RunResult:
        """With `as_host`, a plain run's approvals wait for whoever holds it, where they would be denied."""
        options = self._checked(options)
        text = self._read(prompt, options)
        runner, context = self._context()
        if self.durable:
            options = await self._stored(options)
        elif as_host and (watcher := current_watcher()):
            context.host = WatcherHost(watcher, self.name)
        return await self._launch(runner, text, context, options)

    async def _launch(self, runner: Runner, prompt: str, context: CallContext, options: Json) -> RunResult:
        return await runner.run(self, prompt, context, **options)

    async def _control(self, runner: Runner, run_id: str, context: CallContext) -> RunControl:
        return await runner.control(run_id, context)

    def _typed(self, kind: Any, result: RunResult) -> RunResult:
        """A durable run was given only the schema of the type that this run asked for."""
        if not isinstance(kind, dict | None) and self.durable and result.status == "done":
            result.output = Output.of(kind).parse(result.content)
        return result

    def _watch(
        self, prompt: Any, options: Json, listener: Listener | None = None, *, as_host: bool = False, **manner: bool
    ) -> Watcher:
        typed = functools.partial(self._typed, options.get("output"))
        return Watcher(self._begin(prompt, options, as_host=as_host), typed, listener, **manner)

    async def _run(self, prompt: Any, options: Json) -> RunResult:
        outer = ENCLOSING.get()
        if outer and outer.run and not outer.run.ledger.is_over:  # Its questions are the enclosing run's.
            return self._typed(options.get("output"), await self._begin(prompt, options))
        return await self._watch(prompt, options).result()

    async def _start(self, prompt: Any, options: Json, *, as_host: bool = False) -> RunHandle:
        watcher = self._watch(prompt, options, Listener(pieces=True, paced=False), as_host=as_host, detached=True)
        hold = watcher.hold()
        return RunHandle(await watcher.begun(), hold)

    async def listen(
        self, prompt: Any, options: Json, pick: listening.Pick[U], *, answers: bool = False, **wanted: bool
    ) -> AsyncGenerator[list[U], None]:
        """Yields a run's events in batches, on the hub's loop. Every way to follow a run is made of this."""
        listener = Listener(**{"pieces": True, "paced": True, **wanted})
        async with contextlib.aclosing(self._watch(prompt, options, listener, answers=answers).batches(pick)) as picked:
            async for batch in picked:
                yield batch

    @contextlib.contextmanager
    def _executing(
        self, run: Run, so_far: Callable[[RunStatus], RunResult], interrupt: Callable[[], None]
    ) -> Iterator[None]:
        """Surrounds the work of a run, so that it can be stopped, and so that what it starts is part of it."""
        shared = shared_of(run.runner)
        run.context.home = shared.home
        if watcher := current_watcher():
            watcher.attach(run.id, so_far, None if run.steps.durable else interrupt)
            if run.steps.durable and watcher.run_id == run.id:
                interrupt = watcher.stopper()  # So that the store has it as cancelled, and not as done.
        self._running[interrupt] = shared.running[interrupt] = run.context.caller.id
        token = ENCLOSING.set(run.context)
        try:
            yield
        except HubError as error:
            error.partial = so_far("failed")
            raise
        finally:
            ENCLOSING.reset(token)
            del self._running[interrupt], shared.running[interrupt]
            run.ledger.ended = True

    def _input_schema(self) -> Json:
        return publishing.PROMPT_INPUT

    def tool_definition(self) -> Json:
        """Returns the MCP tool that it is published as."""
        definition: Json = {
            "name": self.name,
            "description": self.description or f"Give a task to the {self.kind} '{self.name}' and get its answer.",
            "inputSchema": self._input_schema(),
            "_meta": {publishing.RUNNABLE_KEY: {"kind": self.kind, "durable": self.durable}},
        }
        if self.output is not None:
            output = Output.of(self.output)
            definition["outputSchema"] = publishing.or_unfinished(output.schema) if self.durable else output.schema
            definition["_meta"][publishing.RUNNABLE_KEY]["wrapped"] = output.wrapped
        return definition

    def read_call(self, arguments: Json, meta: Json) -> tuple[str, Json]:
        """Returns the prompt and options for a call of its tool, whose arguments fit the input schema."""
        options = self._options_in(meta)
        if "conversation" in arguments:
            options["session_id"] = arguments["conversation"]
        return arguments["prompt"], options

    def _options_in(self, meta: Json) -> Json:
        """Only options that narrow a run may come from another hub. They name their run, as `_meta` is relayed."""
        given = meta.get(publishing.RUNNABLE_KEY)
        if not isinstance(given, dict) or given.get("name") != self.name:
            return {}
        options = {key: given[key] for key in ("key", "budget_usd", "read_only") if given.get(key) is not None}
        if "key" in options:
            self._check_key(options["key"])
        return options

    def restored(self, result: RunResult) -> RunResult:
        """Gives a result that was read from the store the type of its `output` back."""
        if self.output is not None and result.status == "done":
            with contextlib.suppress(HubError):  # The run asked for another type, or began under an older one.
                result.output = Output.of(self.output).parse(result.content)
        return result


def _is_default(option: str, value: object) -> bool:
    if option in ("messages", "images", "files", "read_only"):
        return not value
    return value is None
