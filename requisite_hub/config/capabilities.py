"""An entry under `capabilities`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, field_validator, model_validator

from requisite_hub._runtime.codec import Json
from requisite_hub.config.section import Fault, Names, Section, checked_jmespath, refuse_bare_placeholders
from requisite_hub.core.patterns import is_pattern
from requisite_hub.core.retrying import MOST_RETRIES
from requisite_hub.core.schemas import Checker
from requisite_hub.errors import did_you_mean

BUILTIN = "builtin"
AUTO = "auto"
_TYPES = ("string", "integer", "number", "boolean", "array", "object")


def _quoted(args: dict[str, Any]) -> dict[str, Any]:
    for key, value in args.items():
        refuse_bare_placeholders(value, key)
    return args


Templates = Annotated[dict[str, Any], AfterValidator(_quoted)]


class SourceSettings(Section):
    tool: str
    """`server.tool`, a family such as `server.*`, an agent or workflow, `builtin` or `auto`."""
    priority: int = 0
    args: Templates = {}
    drop: Names = []
    result: str | None = None
    keep: bool = False
    retries: int = Field(default=0, ge=0, le=MOST_RETRIES)
    """How often a call that was never sent, or is safe to repeat, is tried again here before it moves on."""

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, data: Any) -> Any:
        return {"tool": data} if isinstance(data, str) else data

    @field_validator("result")
    @classmethod
    def _jmespath(cls, expression: str) -> str:
        return checked_jmespath(expression, "now.summary or items[0].name")

    @model_validator(mode="after")
    def _automatic(self) -> Self:
        if self.tool == AUTO and (self.args or self.drop or self.result):
            raise ValueError("auto brings its own mappings. To write args, drop or result, name the tool")
        return self

    def split(self, servers: "list[str] | dict[str, Any]") -> tuple[str, str] | None:
        """The server and the tool or pattern. Either may hold dots, so the known servers decide."""
        fitting = [name for name in servers if self.tool.startswith(f"{name}.")]
        server = max(fitting, key=len, default=None)
        return None if server is None else (server, self.tool[len(server) + 1 :])

    @property
    def is_family(self) -> bool:
        return is_pattern(self.tool)


class OverrideSettings(Section):
    """An entry under a server's `overrides`."""

    name: str | None = Field(default=None, min_length=1)
    description: str | None = None
    args: Templates = {}


class CapabilitySettings(Section):
    description: str | None = None
    input: Json | None = None
    output: Json | None = None
    safe_to_repeat: bool | None = None
    """None leaves it to whether the sources are read-only."""
    on_error: Literal["outage", "next", "return"] | None = None
    """What an error answer does to a call that is safe to repeat. Left out, it is `outage`."""
    sticky: bool | str | None = Field(default=None, union_mode="left_to_right")  # So "false" names no group.
    """Whether a session stays with the source that it has written to, or a group that stays together."""
    sources: list[SourceSettings] | None = None
    _is_withheld: bool = PrivateAttr(default=False)

    @property
    def is_withheld(self) -> bool:
        return self._is_withheld

    def withheld(self, sources: list[SourceSettings]) -> Self:
        """Returns one that nobody may use, which still absorbs these sources and puts its name's rules on them."""
        changed = self.model_copy(update={"sources": sources})
        changed._is_withheld = True
        return changed

    @property
    def is_automatic(self) -> bool:
        return any(source.tool == AUTO for source in self.sources or ())

    def sticky_group(self, name: str, *, family: bool) -> str | None:
        if isinstance(self.sticky, str):
            return self.sticky
        return name if self.sticky or (family and self.sticky is None) else None

    @field_validator("input", "output")
    @classmethod
    def _schema(cls, written: Json) -> Json:
        is_schema = written.get("type") == "object" or isinstance(written.get("properties"), dict)
        schema = {"type": "object", **written} if is_schema else _expand(written)
        try:
            Checker(schema)
        except ValueError as error:
            raise ValueError(f"this is not a usable JSON Schema: {str(error).splitlines()[0]}") from error
        return schema

    @field_validator("sources", mode="before")
    @classmethod
    def _listed(cls, sources: Any) -> Any:
        return [sources] if isinstance(sources, str) else sources


def _expand(shorthand: Json) -> Json:
    """`{city: string, days: "integer?", tags: "string[]"}` as JSON Schema."""
    properties, required = {}, []
    for name, written in shorthand.items():
        if isinstance(written, dict):
            properties[name] = written
            optional = "default" in written
        else:
            optional = str(written).endswith("?")
            kind = str(written).removesuffix("?")
            item = kind.removesuffix("[]")
            if item not in _TYPES:
                hint = did_you_mean(item, _TYPES) or f" Write one of {', '.join(_TYPES)}, and ? if it is optional."
                raise Fault(f"'{written}' is not a type.{hint}", name)
            properties[name] = {"type": kind} if item == kind else {"type": "array", "items": {"type": item}}
        if not optional:
            required.append(name)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
