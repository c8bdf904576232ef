"""Fits a capability's arguments to one source. Whatever the caller supplied arrives, or the source is unfit."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import Json
from requisite_hub.core.templates import ABSENT, Placeholder, alone, fill_text, placeholders
from requisite_hub.namespace.parts import fields, lacking, untaken


class Unfit(Exception):
    """A source cannot take this call without losing a part of it. The message says which."""


def _whole(template: Any) -> str | None:
    """Return the argument that a template stands for as it is, with its type."""
    placeholder = alone(template)
    return placeholder.name if placeholder and placeholder.path == placeholder.name else None


def _value(placeholder: Placeholder, arguments: Json) -> Any:
    return Placeholder(placeholder.path, optional=True).look_up(arguments)


def _fill(template: Any, arguments: Json, arrived: list[str]) -> Any:
    """Leave out what refers to an absent argument. The paths that were used go into `arrived`."""
    if isinstance(template, dict):
        filled = {key: _fill(item, arguments, arrived) for key, item in template.items()}
        return {key: value for key, value in filled.items() if value is not ABSENT}
    if isinstance(template, list):
        return _fill_list(template, arguments, arrived)
    if not isinstance(template, str) or "{" not in template:
        return template
    if placeholder := alone(template):
        value = _value(placeholder, arguments)
        if value is not ABSENT:
            arrived.append(placeholder.path)
        return value
    used = []
    for placeholder in placeholders(template):
        value = _value(placeholder, arguments)
        if value is not ABSENT and value is not None:
            used.append(placeholder.path)
        elif not placeholder.optional:
            return ABSENT
    arrived += used
    return fill_text(template, arguments)


def _fill_list(templates: list[Any], arguments: Json, arrived: list[str]) -> list[Any]:
    items = []
    gap = None
    for template in templates:
        before = len(arrived)
        item = _fill(template, arguments, arrived)
        if item is ABSENT:
            if not all(placeholder.optional for placeholder in placeholders(template)):
                gap = template
        elif gap and len(arrived) > before:
            raise Unfit(f"it cannot take {arrived[before]} without {gap}, whose place in a list it would get")
        else:
            items.append(item)
    return items


def unread(value: Any, path: str, read: frozenset[str]) -> Iterator[str]:
    """Yield the parts of the value at `path` that lie on none of the paths that templates read."""
    if path in read or value is None:
        return
    if not isinstance(value, dict | list) or not any(other.startswith(f"{path}.") for other in read):
        yield path
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from unread(inner, f"{path}.{key}", read)


class Mapping:
    """The `args` and `drop` of a source, or the `args` of an override."""

    def __init__(self, args: Json, drop: Iterable[str] = ()) -> None:
        self._args = args
        self.dropped = frozenset(drop)
        self.uses = frozenset(placeholder.name for placeholder in placeholders(args))
        """The arguments that `args` reads."""
        self.paths = frozenset(placeholder.path for placeholder in placeholders(args))
        self.entered = sorted(self.uses - self.paths - self.dropped)
        """The arguments of which it reads only parts, and must lose none."""
        self._withheld = self.uses | self.dropped
        self._copied = {target: name for target, template in args.items() if (name := _whole(template))}
        self._targets = {name: [to for to, own in self._copied.items() if own == name] for name in self._withheld}
        """Where each argument that does not pass by name is copied to, if anywhere."""
        self._renames = {name: targets[0] for name, targets in self._targets.items() if len(targets) == 1}
        self._fixed = {
            target: template
            for target, template in args.items()
            if not isinstance(template, dict | list) and "{" not in str(template)
        }
        self._built = {
            target: args[target] for target in args if target not in self._copied and target not in self._fixed
        }
        safe = self.dropped.union(self._copied.values())
        self._at_risk = {read.path: read for read in placeholders(self._built) if read.name not in safe}

    def arguments(self, arguments: Arguments) -> Json:
        """Raises `Unfit`."""
        supplied = arguments if type(arguments) is dict else parsed(arguments)
        passed = {**self._fixed}
        for name in supplied:
            if name in self._renames:
                passed[self._renames[name]] = supplied[name]
            elif name in self._targets:
                passed |= dict.fromkeys(self._targets[name], supplied[name])
            elif name not in self._args:
                passed[name] = supplied[name]
            elif supplied[name] not in (None, self._fixed.get(name)):
                raise Unfit(f"it cannot take {name}, which the config sets for it")
        if self._built:
            arrived: list[str] = []
            passed |= _fill(self._built, supplied, arrived)
            if lost := [path for path in self._at_risk if path not in arrived and self._lost(path, supplied, arrived)]:
                absent = sorted({p.path for p in placeholders(self._built) if _value(p, supplied) in (ABSENT, None)})
                raise Unfit(f"it cannot take {', '.join(lost)} without {', '.join(absent)}")
            for name in self.entered:
                if lost := list(islice(unread(supplied.get(name), name, self.paths), 5)):
                    raise Unfit(f"it cannot take {', '.join(lost)}")
        return passed

    def _lost(self, path: str, supplied: Json, arrived: list[str]) -> bool:
        is_supplied = _value(self._at_risk[path], supplied) not in (ABSENT, None)
        return is_supplied and not any(path.startswith(f"{whole}.") for whole in arrived)

    def cannot_take(self, schema: Json, names: frozenset[str]) -> frozenset[str]:
        """Return those of the capability's arguments that the source would never get, or would ignore."""
        passed = names - self._withheld
        stray = untaken(schema, self._args)
        arriving = {read.name for to in self._args.keys() - stray for read in placeholders(self._args[to])}
        return passed.intersection(self._args) | untaken(schema, passed) | (self.uses - arriving - self.dropped)

    def cannot_take_parts(self, schema: Json, published: Json) -> dict[str, list[str]]:
        """For each of the source's arguments that gets an object, return the fields of it that it would ignore."""
        if schema == published and not self._args:
            return {}
        offered, taken = published.get("properties") or {}, schema.get("properties") or {}
        whole = {name: name for name in offered if name not in self._withheld and name not in self._args}
        return {
            target: parts
            for target, name in (whole | self._copied).items()
            if name not in self.dropped
            and (parts := list(lacking(name, offered.get(name), taken.get(target), (published, schema))))
        }

    def schema(self, source: Json) -> Json:
        """Return a source's input schema as it looks from the caller's side."""
        if not self._args:
            return source
        given = source.get("properties") or {}
        needed = source.get("required") or []
        properties = {name: schema for name, schema in given.items() if name not in self._args}
        required = [name for name in needed if name not in self._args]
        for target, template in self._args.items():
            for placeholder in placeholders(template):
                name = placeholder.name
                properties[name] = given.get(target, {}) if _whole(template) else properties.get(name, {})
                if target in needed and name not in required and not placeholder.optional:
                    required.append(name)
        return {**source, "properties": properties, "required": required}


def family_mapping(args: Json, drop: Iterable[str], schema: Json) -> Mapping:
    """One `args` and `drop` are written for all the tools of a pattern. Each tool gets the part that fits it."""
    stray = untaken(schema, args)
    args = {target: template for target, template in args.items() if target not in stray}
    own = fields(schema, schema).keys() - args.keys()
    return Mapping(args, (name for name in drop if name not in own))
