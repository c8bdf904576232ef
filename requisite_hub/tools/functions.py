"""`@tool`: a Python function as a tool, with its schema from type hints and docstring."""

import asyncio
import functools
import inspect
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.errors import PydanticUserError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.requisite_spellings import refuse_unknown
from requisite_hub.core.results import Result
from requisite_hub.core.retrying import checked_retries
from requisite_hub.core.runs import Runnable, ToolHandle
from requisite_hub.core.schemas import validation_faults, wrong_arguments
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import ConfigError, describe
from requisite_hub.tools.calling import call_function
from requisite_hub.tools.context import ToolContext as ToolContext
from requisite_hub.tools.runnables import RunnableAsTool

P = ParamSpec("P")
R = TypeVar("R")


class _WithoutTitles(GenerateJsonSchema):
    """A title that repeats the field's name only costs tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class ToolOptions(TypedDict, total=False):
    """The keywords of `@tool`."""

    name: str | None
    """The tool's name. The default is the function's."""
    description: str | None
    """What a model is told. The default is the docstring."""
    permission: Permission
    """Whether it only reads, may write, or needs approval. The default is `MUTATING`."""
    available: Callable[[], object] | None
    """A function that is asked before each call whether the tool can serve."""
    timeout: float | None
    """Seconds for each attempt."""
    retries: int
    """How often a failed call is made again. A tool that may write is retried only after raising `Unavailable`."""
    annotations: Json | None
    """Further MCP annotations, such as `idempotentHint`."""


class FunctionTool(Tool, Generic[P, R]):
    """A function as a tool. It can still be called as the plain function."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        permission: Permission = Permission.MUTATING,
        available: Callable[[], object] | None = None,
        timeout: float | None = None,
        retries: int = 0,
        annotations: Json | None = None,
    ) -> None:
        inner = function.func if isinstance(function, functools.partial) else function
        functools.update_wrapper(self, inner, updated=())
        self.function = function
        self.available = available
        self.timeout = timeout
        self.retries = checked_retries(retries)
        name = name or getattr(inner, "__name__", type(inner).__name__)
        doc = docstring_parser.parse(inspect.getdoc(inner) or "")
        try:
            hints = typing.get_type_hints(inner if inspect.isroutine(inner) else inner.__call__, include_extras=True)  # type: ignore[operator]
            self._read_signature(name, hints, {p.arg_name: p.description for p in doc.params})
            schema = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
        except (NameError, PydanticUserError) as error:
            cause = str(error).splitlines()[0].partition(" Set `arbitrary_types")[0]
            raise ConfigError(
                f"The type hints of tool '{name}' give no JSON Schema: {cause} A model has to write each argument. "
                "Give an object such as a pool as Hub(deps=), and read it from a ToolContext parameter."
            ) from error
        del schema["title"]
        self.definition = {
            "name": name,
            "description": description or (doc.description or "").strip(),
            "inputSchema": schema,
            "annotations": {**Permission(permission).annotations, **(annotations or {})},
        }
        if output := _output_schema(hints.get("return")):
            self.definition["outputSchema"] = output

    def _read_signature(self, name: str, hints: dict[str, Any], described: dict[str, str | None]) -> None:
        fields: dict[str, Any] = {}
        self._context_parameter: str | None = None
        self._parameters: dict[str, str] = {}
        open_ended = False
        for parameter in inspect.signature(self.function).parameters.values():
            hint = hints.get(parameter.name, Any)
            if hint is ToolContext or ToolContext in typing.get_args(hint):
                self._context_parameter = parameter.name
            elif parameter.kind is parameter.VAR_KEYWORD:
                open_ended = True
            elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                raise ConfigError(f"Tool '{name}' is called by keyword, so it cannot take '{parameter}'.")
            else:
                # Aliases let a parameter be called `schema` or `_id`, which pydantic would refuse as a field.
                key = f"field{len(fields)}"
                self._parameters[key] = parameter.name
                if description := described.get(parameter.name):
                    hint = Annotated[hint, Field(description=description)]
                default = ... if parameter.default is parameter.empty else parameter.default
                if isinstance(default, FieldInfo):
                    fields[key] = Annotated[hint, default, Field(alias=parameter.name)]
                else:
                    fields[key] = Annotated[hint, Field(alias=parameter.name)], default
        config = ConfigDict(extra="allow" if open_ended else "forbid")
        self._arguments: type[BaseModel] = create_model(name, __config__=config, **fields)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """As a method, the tool of one object: its `self` is filled in and left out of the schema."""
        return self if instance is None else self.changed(self.function.__get__(instance))

    def changed(
        self, function: Callable[..., R] | None = None, **options: Unpack[ToolOptions]
    ) -> "FunctionTool[..., R]":
        """Returns a copy with other options."""
        annotations = self.definition["annotations"]
        if "permission" in options:
            annotations = {**annotations, **Permission(options["permission"]).annotations}
        kept: Json = {
            "name": self.name,
            "description": self.definition["description"],
            "annotations": annotations,
            "available": self.available,
            "timeout": self.timeout,
            "retries": self.retries,
        }
        return FunctionTool(function or self.function, **{**kept, **options})

    async def problem(self) -> str | None:
        try:
            if self.available is None or await asyncio.wait_for(
                portal.call_user(self.available), min(self.timeout or 5, 5)
            ):
                return None
        except Exception as error:
            return f"its availability check failed: {describe(error)}"
        return "it says that it is not available"

    async def call(self, arguments: Json, context: CallContext) -> Result:
        try:
            checked = self._arguments.model_validate(arguments)
        except ValidationError as error:
            return wrong_arguments(self.name, self.definition["inputSchema"], validation_faults(error))
        keywords = {self._parameters[key]: value for key, value in checked.__dict__.items()}
        keywords.update(checked.__pydantic_extra__ or ())
        if self._context_parameter:
            keywords[self._context_parameter] = ToolContext(context)
        return await call_function(self.name, self.function, context, **keywords)


def _output_schema(hint: Any) -> Json | None:
    """Models, dataclasses and typed dictionaries have one. Text, lists and plain dictionaries do not."""
    try:
        schema = TypeAdapter(hint).json_schema(mode="serialization", schema_generator=_WithoutTitles)
    except PydanticUserError:
        return None
    return schema if "properties" in schema else None


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Makes a function a tool, as `@tool` or `@tool(permission=Permission.READ_ONLY)`.

    It may be sync or async. Text that it returns is the result, and other values are sent as JSON.
    """
    refuse_unknown("@tool", options, ToolOptions.__annotations__)
    if function is None:
        return functools.partial(FunctionTool, **options)
    if not callable(function):
        raise ConfigError(f"@tool takes a function, not {function!r:.80}. To name a tool, write @tool(name=...).")
    return FunctionTool(function, **options)


def flattened(given: Any) -> Iterator[Any]:
    """Yields the things in nested lists. A class that makes tools, such as a skill, becomes an instance."""
    if isinstance(given, str):
        raise ConfigError(f"'{given}' is a name, not a tool. Put it under requires.")
    # A LangChain tool can be iterated too, as any pydantic model can.
    if isinstance(given, Iterable) and not isinstance(given, ToolHandle | dict) and not hasattr(given, "model_dump"):
        for item in given:
            yield from flattened(item)
    elif isinstance(given, type) and hasattr(given, "as_tools"):
        yield given()
    elif given is not None:
        yield given


def as_tools(given: Any) -> list[Tool]:
    """Returns the tools that something stands for, wherever tools are taken.

    That is a function, a skill, an agent or workflow, a `requires` handle, a LangChain tool or toolkit, or a list.
    """
    tools: list[Tool] = []
    for thing in flattened(given):
        if isinstance(thing, ToolHandle):
            tools += thing
        elif hasattr(thing, "as_tools"):
            tools += thing.as_tools()
        elif _is_langchain(thing, "BaseToolkit"):
            tools += as_tools(thing.get_tools())
        else:
            tools.append(as_tool(thing))
    return tools


def as_tool(thing: Any) -> Tool:
    """Returns the tool of something that stands for exactly one."""
    if isinstance(thing, Tool):
        return thing
    if isinstance(thing, Runnable):
        return RunnableAsTool(thing)
    if _is_langchain(thing, "BaseTool"):
        from requisite_hub.tools.foreign import from_langchain

        return from_langchain(thing)
    if isinstance(thing, dict):
        raise ConfigError(
            "A dictionary describes a tool but cannot run it. Pass a function, "
            "or for Composio's tools, requisite_hub.agents.interop.from_composio(client, user_id, ...)."
        )
    if not callable(thing):
        raise ConfigError(f"{thing!r} is not a tool. Pass a function, or something made with @tool.")
    return FunctionTool(thing)


def _is_langchain(thing: object, kind: str) -> bool:
    # Whoever has such an object has imported its module, so there is no need to.
    module = sys.modules.get("langchain_core.tools.base")
    return module is not None and isinstance(thing, getattr(module, kind))
