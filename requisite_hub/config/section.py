"""The base of every part of the config, and how a part complains."""

import re
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from requisite_hub.errors import ConfigError, did_you_mean

Where = tuple[str | int, ...]
SAFETY_KEYS = frozenset({"allow", "deny", "approve", "read_only", "dangerous", "pin", "auth", "isolation", "profile"})
"""Ignoring one of these where it has no effect would leave open what its writer meant to close."""


EMPTY_ALLOW = "this is empty. Write [] to allow nothing, or remove the key to allow everything."


class Fault(ValueError):
    """Raised in a validator, to point at a key below the value being checked."""

    def __init__(self, message: str, *where: str | int) -> None:
        super().__init__(message)
        self.where = where


def refuse_bare_placeholders(value: Any, *where: str | int) -> None:
    """A `{city}` that lacks its quotes, at any depth."""
    if isinstance(value, dict) and list(value.values()) == [None]:
        name = next(iter(value))
        raise Fault(f'YAML reads {{{name}}} as a mapping. Put it in quotes: "{{{name}}}".', *where)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        refuse_bare_placeholders(item, *where, key)


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) or hasattr(value, "__fspath__") else value


def as_list(names: Any) -> list[Any]:
    return names if isinstance(names, list) else [] if names is None else [names]


def _as_names(value: object) -> object:
    names = [value] if isinstance(value, str) else value
    for name in names if isinstance(names, list) else ():
        # As one pattern it would match nothing, and a deny would be lost.
        if isinstance(name, str) and re.fullmatch(r"[\w*.-]++(?:\s*+,\s*+[\w*.-]++)+", name):
            raise Fault(f"this reads as one name. Write a list: {re.findall(r'[^ ,]+', name)}.")
    return names


Text = Annotated[str, BeforeValidator(_as_text)]
"""People write ports and flags without quotes."""
Names = Annotated[list[Text], BeforeValidator(_as_names)]
"""A list, or its only item."""
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Section(BaseModel):
    # Most sections are checked only as part of the whole, and building a validator for each would slow every start.
    model_config = ConfigDict(extra="allow", frozen=True, populate_by_name=True, defer_build=True)
    tolerant: ClassVar[bool] = False
    """Whether other programs' keys may appear here."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key in known or key in cls.model_fields or cls.takes(str(key), data):
                continue
            if key in SAFETY_KEYS:
                raise Fault(f"'{key}' has no effect here, so it would protect nothing. Move or remove it.", key)
            if hint := did_you_mean(str(key), known, cutoff=0.75):
                raise Fault(f"unknown key.{hint}", key)
            if not cls.tolerant:
                raise Fault(f"unknown key. The keys here are: {', '.join(known)}.", key)
        # A key with nothing after it, such as a section whose entries are commented out, is as good as absent.
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def takes(cls, key: str, data: dict[str, Any]) -> bool:
        """Whether a key that is no field is welcome all the same."""
        return False

    @classmethod
    def from_python(cls, label: str, data: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            lines = [": ".join(filter(None, (label, dotted(where), text))) for where, text in faults_of(error)]
            raise ConfigError("\n".join(lines)) from error


def dotted(where: Where) -> str:
    return ".".join(map(str, where))


def faults_of(error: ValidationError) -> list[tuple[Where, str]]:
    faults = []
    for detail in error.errors():
        cause = detail.get("ctx", {}).get("error")
        if cause is not None:
            faults.append(((*detail["loc"], *getattr(cause, "where", ())), str(cause)))
        elif detail["type"] == "missing":
            faults.append((detail["loc"], "this key is needed. Add it."))
        elif detail["type"] in ("model_type", "dict_type"):
            faults.append((detail["loc"], "write keys with values here, as in {key: value}."))
        elif detail["type"] == "list_type":
            faults.append((detail["loc"], 'write a list here, with an item for each word, as in ["-y", "name"].'))
        elif detail["type"] == "string_type" and isinstance(given := detail["input"], dict) and len(given) == 1:
            key = next(iter(given))
            shown = f"{{{key}}}" if given[key] is None else f"{key}: ..."
            faults.append((detail["loc"], f'this reads as a mapping, not as text. Put it in quotes: "{shown}".'))
        else:
            faults.append((detail["loc"], detail["msg"].replace("Input should", "this should", 1) + "."))
    return faults


def checked_jmespath(expression: str, examples: str) -> str:
    import jmespath

    try:
        jmespath.compile(expression)
    except jmespath.exceptions.JMESPathError as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise ValueError(f"this is not JMESPath, such as {examples} ({cause}).") from error
    return expression
