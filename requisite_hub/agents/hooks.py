"""Hooks: code that watches, changes or refuses what a run does."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.agents.narrowing import asking_for
from requisite_hub.core.context import CallContext
from requisite_hub.core.home import call_inside
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Permission
from requisite_hub.errors import ConfigError, HubError, describe, did_you_mean
from requisite_hub.tools.context import ToolContext

MOMENTS = (
    *("before_run", "after_run", "before_model", "after_model"),
    *("before_tool", "after_tool", "on_compaction", "on_error"),
)


class HookError(HubError):
    """A hook that could have refused or changed something failed, so the run does not go on."""


@dataclass(frozen=True)
class ToolUse:
    """A call, as hooks and policies see it."""

    name: str
    arguments: Json
    permission: Permission
    context: ToolContext


class Hooks:
    """Define any of these as methods of a subclass, or pass them as keywords. Each may be sync or async.

    before_run(context, prompt)      may return another prompt
    after_run(context, result)
    before_model(context, request)   may return another request
    after_model(context, response)   may return another response
    before_tool(call)                may return False or a reason to deny, "ask" for approval, or other arguments
    after_tool(call, result)         may return another result, or text
    on_compaction(context, event)
    on_error(context, error)
    """

    def __init__(self, **functions: Callable[..., Any]) -> None:
        for moment, function in functions.items():
            setattr(self, _known(moment), function)

    def __init_subclass__(cls) -> None:
        # A guard with a misspelt name would guard nothing.
        for name in vars(cls):
            if name.startswith(("before_", "after_")) or did_you_mean(name, MOMENTS, 0.85):
                _known(name)


def _known(moment: str) -> str:
    if moment not in MOMENTS:
        hint = did_you_mean(moment, MOMENTS) or f" There are: {', '.join(MOMENTS)}."
        raise ConfigError(f"There is no hook '{moment}'.{hint}")
    return moment


def at(moment: str, hooks: Iterable[Hooks]) -> Iterator[Callable[..., Any]]:
    return (function for each in hooks if (function := getattr(each, moment, None)))


async def pass_through(moment: str, hooks: Sequence[Hooks], context: CallContext, value: Any) -> Any:
    """Let each hook replace the value with another of its type, or end the run by raising."""
    for hook in at(moment, hooks):
        try:
            changed = await call_inside(context, hook, ToolContext(context), value)
        except HubError:
            raise
        except (Exception, SystemExit) as error:
            raise HookError(f"A {moment} hook failed: {describe(error)}") from error
        if changed is not None and not isinstance(changed, type(value)):
            raise HookError(f"A {moment} hook returned {changed!r:.80}. Return None or a {type(value).__name__}.")
        value = value if changed is None else changed
    return value


async def notify(moment: str, hooks: Sequence[Hooks], context: CallContext, value: Any) -> None:
    """These hooks only watch, so their failure costs the run nothing."""
    for hook in at(moment, hooks):
        try:
            await call_inside(context, hook, ToolContext(context), value)
        except (Exception, SystemExit):
            log.exception("A %s hook failed", moment)


async def around_call(
    hooks: Sequence[Hooks],
    use: ToolUse,
    context: CallContext,
    call: Callable[[str, Json, CallContext], Awaitable[Result]],
) -> Result:
    for hook in at("before_tool", hooks):
        try:
            verdict = await call_inside(context, hook, use)
        except HubError as error:
            verdict = f"{error} "  # Never taken for "ask".
        except (Exception, SystemExit):
            log.exception("A before_tool hook failed, so the call to %s is denied", use.name)
            verdict = "A hook that checks it failed."
        if isinstance(verdict, dict):
            use = replace(use, arguments=verdict)
        elif verdict == "ask":
            context = context.but(profile=asking_for(context.profile, use.name))
        elif verdict is not None and verdict is not True:
            reason = verdict if isinstance(verdict, str) else ""
            return Result.error(f"The call to {use.name} was denied. {reason}".strip(), "denied")
    result = await call(use.name, use.arguments, context)
    if not result.is_complete:
        return result
    for hook in at("after_tool", hooks):
        try:
            changed = await call_inside(context, hook, use, result)
        except (Exception, SystemExit):
            # It may have been there to take something out of the result.
            log.exception("An after_tool hook failed, so the result of %s is withheld", use.name)
            changed = Result.error(f"{use.name} was called, but a hook that checks its result failed.", "withheld")
        if isinstance(changed, str):
            changed = Result({**Result.of_text(changed).fields, "isError": result.is_error})
        if isinstance(changed, Result):
            changed.answered_by = result.answered_by
            result = changed
    return result


def of_policy(policy: Callable[[ToolUse], Any]) -> Hooks:
    """Unlike a hook, a policy that says nothing has not said yes."""

    async def before_tool(use: ToolUse) -> bool | str:
        verdict = await portal.call_user(policy, use)
        return verdict if verdict is True or isinstance(verdict, str) else "The agent's policy does not allow it."

    return Hooks(before_tool=before_tool)
