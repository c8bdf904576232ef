"""The tool loop: ask the model, make the calls that it wants, and go round again until it answers."""

import functools

from requisite_hub.core.codec import Json, decode, to_text
from requisite_hub.core.errors import LimitError, ProtocolError
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Run, RunResult
from requisite_hub.core.tools import Permission
from requisite_hub.models.messages import Message, Model, Request, Response, ToolCall


async def converse(model: Model, instructions: str, prompt: str, run: Run, max_iterations: int) -> RunResult:
    messages = [*([Message("system", instructions)] if instructions else []), Message("user", prompt)]
    executed: list[str] = []
    for _ in range(max_iterations):
        tools = await run.runner.client.tools(run.context)
        asking = functools.partial(_ask, model, Request(messages, tools))
        message = Response.from_json(await run.step("model", model.name, asking, repeatable=True)).message
        messages.append(message)
        if not message.tool_calls:
            return RunResult(message.content, executed)
        for call in message.tool_calls:
            read_only = any(tool["name"] == call.name and Permission.of(tool) is Permission.READ_ONLY for tool in tools)
            result = Result(
                await run.step("tool", call.name, functools.partial(_call, call, run), repeatable=read_only)
            )
            executed.append(call.name)
            messages.append(Message("tool", result.text or to_text(result.structured or ""), tool_call_id=call.id))
    raise LimitError(f"Agent '{run.name}' had no answer after {max_iterations} turns. Raise its max_iterations.")


async def _ask(model: Model, request: Request) -> Json:
    return (await model.respond(request)).to_json()


async def _call(call: ToolCall, run: Run) -> Json:
    """A mistake that the model can mend goes back to it."""
    try:
        result = await run.runner.client.call(
            call.name, decode(call.arguments or "{}"), run.context.but(call_id=call.id)
        )
    except ValueError as error:
        result = Result.error(f"The arguments are not JSON: {error}")
    except ProtocolError as error:
        result = Result.error(str(error))
    return result.to_dict()
