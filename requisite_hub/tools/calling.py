"""Calls a tool's function, and makes a result of whatever it returns or raises."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from pydantic_core import to_jsonable_python

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import to_text
from requisite_hub._runtime.redaction import log
from requisite_hub.core.context import CallContext
from requisite_hub.core.home import Inside
from requisite_hub.core.results import Result
from requisite_hub.errors import CapabilityError, HubError, ProtocolError, Unavailable, describe


async def call_function(
    name: str, function: Callable[..., Any], context: CallContext, /, *args: Any, **keywords: Any
) -> Result:
    """Runs and calls that the function starts are part of this call."""
    began = False

    def plain(*args: Any, **keywords: Any) -> Any:
        nonlocal began
        began = True
        return function(*args, **keywords)

    async def awaited(*args: Any, **keywords: Any) -> Any:
        try:
            return await plain(*args, **keywords)
        except (SystemExit, asyncio.CancelledError) as error:
            # `sys.exit()`, as argparse calls it, would stop a loop, and a stray cancellation would lose the reply.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise RuntimeError(f"it raised {error!r}") from error

    contained = awaited if inspect.iscoroutinefunction(function) else plain
    contained.__module__ = getattr(function, "__module__", "")  # The portal picks the loop by it.
    try:
        with Inside(context, function):
            return result_of(await portal.call_tool_function(contained, name, context.caller.id, *args, **keywords))
    except CapabilityError as error:  # Of a call that the function made, and not of this one.
        return Result.error(str(error))
    except (Unavailable, ProtocolError):
        raise
    except Exception as error:
        if not isinstance(error, HubError):
            log.warning("Tool %s raised", name, exc_info=error)
        return Result.error(describe(error), None if began else "limit")


def result_of(value: object) -> Result:
    if isinstance(value, Result):
        return Result(dict(value.fields))
    if isinstance(value, str):
        return Result.of_text(value)
    if value is None:
        return Result({"content": []})
    data = to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null", by_alias=True)
    return Result.of_text(to_text(data), data if isinstance(data, dict) else None)
