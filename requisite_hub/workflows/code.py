"""A user's function inside a workflow: a node, a step or a router."""

import asyncio
import contextlib
import functools
import inspect
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping
from typing import Any, TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.effects import as_stored, step_with_effects
from requisite_hub.core.home import ENCLOSING, call_inside
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Run
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import CapabilityError, ConfigError, HubError, describe
from requisite_hub.tools.context import ToolContext
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.parameters import reader_for, without_models

T = TypeVar("T")


class Code:
    """A function of one argument, plain or async. It may take a `ToolContext` too."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        permission: Permission = Permission.MUTATING,
        *,
        routes: bool = False,
        reduced: Collection[str] = (),
    ) -> None:
        """`routes` says that it is a router, and `reduced` names the keys of the state that have a reducer."""
        if not callable(function):
            raise ConfigError(f"'{name}' is no step: {function!r}. Give an agent, a workflow, a Call or a function.")
        if permission == Permission.DANGEROUS:
            raise ConfigError(f"Only a tool can wait for approval. Make '{name}' one with @tool(permission=...).")
        self.function = function
        self.name = name
        self.read_only = permission == Permission.READ_ONLY
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self.takes_text = False
        """Whether its argument is annotated as text."""
        self._routes = routes
        self._reduced = reduced
        self._typed: Callable[[Any], Any] | None = None
        self._context_parameter: str | None = None
        with contextlib.suppress(ValueError):  # Some built-ins, such as `int`, have no signature.
            self._read(inspect.signature(function))

    def _read(self, signature: inspect.Signature) -> None:
        parameters = list(signature.parameters.values())
        self.takes_text = bool(parameters) and parameters[0].annotation in (str, "str")
        if parameters:
            self._typed = reader_for(parameters[0], self.function, self.name)
        # By its name, since the annotation may be text that names what only a type checker imports.
        self._context_parameter = next((p.name for p in parameters[1:] if "ToolContext" in str(p.annotation)), None)
        try:
            signature.bind(None, **dict.fromkeys(filter(None, [self._context_parameter])))
        except TypeError as error:
            raise ConfigError(
                f"'{self.name}' must take one argument, and may take a ToolContext as a second: {error}."
            ) from error

    def describe(self) -> Json:
        return {"function": self.name, "read_only": self.read_only}

    async def call(self, argument: object, context: CallContext) -> Any:
        """Calls it on this very thread."""
        try:
            if self._typed:
                argument = self._typed(argument)
            if self._context_parameter:
                value = self.function(argument, **{self._context_parameter: ToolContext(context)})
            else:
                value = self.function(argument)
            if type(value) is not dict and type(value) is not str and inspect.isawaitable(value):
                value = await value if asyncio._get_running_loop() else portal.run(_awaited(value))
            return value
        except HubError:
            raise
        except (Exception, SystemExit) as error:  # `sys.exit()` would stop the loop that every hub lives on.
            raise WorkflowError(f"'{self.name}' failed: {describe(error)}") from error

    async def step(self, argument: object, run: Run, *, is_item: bool = False) -> Any:
        """Calls it as a step of a run. A Map's item is the function's own to change, and may come back as a model."""
        if run.context.profile.read_only and not self.read_only:
            raise CapabilityError(
                f"'{self.name}' may change things, and this run only reads. "
                "If it only reads too, add it with permission=Permission.READ_ONLY."
            )
        stored = run.steps.durable

        async def work(inside: Run) -> Json:
            # A replay skips the call, so nothing that the function does to its argument may last.
            given = self._as_stored(argument, "was given") if stored else argument
            held = dict(given) if stored and isinstance(given, dict) and not is_item else {}
            context = inside.context if inside.context.run is inside else inside.context.but(run=inside)
            token = ENCLOSING.set(context)
            try:
                value = await in_place(self.is_async, functools.partial(self.call, given, context))
            finally:
                ENCLOSING.reset(token)
            self._refuse_lost_changes(held, argument, value)
            if is_item:
                value = without_models(value)
            if self._routes and isinstance(value, tuple | set | frozenset):
                value = list(value)
            return {"value": self._as_stored(value, "returned") if stored else value}

        return (await step_with_effects(run, "function", self.name, work, repeatable=self.read_only)).get("value")

    def _refuse_lost_changes(self, held: Json, state: Any, update: object) -> None:
        """`held` has the copies of the state's values that it was given. A plain run gives the values themselves."""
        for key, copy in held.items():
            replaced = isinstance(update, Mapping) and key in update and key not in self._reduced
            if not replaced and copy != state[key]:
                raise WorkflowError(
                    f"'{self.name}' changed '{key}' of the state in place, and a durable run would lose that. "
                    f"Leave the state as it is, and have a node return what is new, as in {{'{key}': ...}}."
                )

    def _as_stored(self, value: object, verb: str) -> Any:
        try:
            return as_stored(value)
        except ValueError as error:
            raise WorkflowError(
                f"'{self.name}' {verb} something that a durable run cannot store: {error}. Use JSON values."
            ) from error


async def in_place(is_async: bool, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Do work that calls users' functions where they belong: plain ones on a thread, async ones on their own loop."""
    result: T = await call_inside(ENCLOSING.get(), work if is_async else lambda: _without_loop(work()))
    return result


def _without_loop(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("Work on plain functions has nothing to wait for.")


async def _awaited(work: Awaitable[T]) -> T:
    return await work


class _Writes(Tool):
    """Stands in a scope for functions that may change things, so that their workflow is not published as read-only."""

    def __init__(self) -> None:
        self.definition = {
            "name": "workflow_functions",
            "inputSchema": {"type": "object"},
            "annotations": {"readOnlyHint": False},
        }

    async def call(self, arguments: Json, context: CallContext) -> Result:
        return Result.error("A workflow's functions run as its steps, and cannot be called.")


WRITES = _Writes()
