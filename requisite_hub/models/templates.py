"""Prompts with `{variables}`, and a registry of them."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self, TypeVar

from requisite_hub._runtime.codec import Json
from requisite_hub.errors import ConfigError, did_you_mean
from requisite_hub.models.messages import Message, Role

# Not str.format: braces of JSON need no doubling, and a template cannot reach into a value's attributes.
_FIELD = re.compile(r"\{(\{[^\W\d]\w*\})\}|\{([^\W\d]\w*)\}")
_ROLES: dict[str, Role] = {
    "system": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
}


class Template(ABC):
    def __init__(self, texts: Iterable[str], name: str, description: str, partials: Mapping[str, Any] | None) -> None:
        self.name, self.description = name, description
        self._fields = tuple(dict.fromkeys(found[2] for text in texts for found in _FIELD.finditer(text) if found[2]))
        self._partials = self._known(partials or {})

    @property
    def variables(self) -> tuple[str, ...]:
        """Those that still need a value."""
        return tuple(name for name in self._fields if name not in self._partials)

    def partial(self, /, **values: Any) -> Self:
        """A copy with these values as its defaults. A function is called each time that the prompt is made."""
        twin = copy.copy(self)
        twin._partials = self._partials | self._known(values)
        return twin

    def _known(self, values: Mapping[str, Any]) -> dict[str, Any]:
        for name in values.keys() - set(self._fields):
            hint = did_you_mean(name, self._fields) or f" It has: {', '.join(self._fields) or 'none'}."
            raise ConfigError(f"{self._label} has no variable {name!r:.80}.{hint}")
        return dict(values)

    @property
    def _label(self) -> str:
        return f"Prompt '{self.name}'" if self.name else "The prompt"

    def _fill(self, texts: Iterable[str], given: Mapping[str, Any]) -> list[str]:
        values = self._known(given)
        if missing := [name for name in self.variables if name not in values]:
            raise ConfigError(f"{self._label} needs a value for: {', '.join(missing)}.")
        for name, value in self._partials.items():
            if name not in values:
                values[name] = value() if callable(value) else value
        return [_FIELD.sub(lambda found: found[1] or str(values[found[2]]), text) for text in texts]

    @abstractmethod
    def format_messages(self, /, **values: Any) -> list[Message]: ...

    @property
    def definition(self) -> Json:
        """As an MCP prompt."""
        arguments = [{"name": name, "required": name not in self._partials} for name in self._fields]
        return {"name": self.name, "description": self.description, "arguments": arguments}

    def get(self, arguments: Json) -> Json:
        # Hosts send "" for an optional argument that was left blank. MCP has no system role.
        given = {name: value for name, value in arguments.items() if value != "" or name not in self._partials}
        messages = [
            {"role": "assistant" if m.role == "assistant" else "user", "content": {"type": "text", "text": m.content}}
            for m in self.format_messages(**given)
        ]
        return {"description": self.description, "messages": messages}


class PromptTemplate(Template):
    """One text. `{name}` is a variable, `{{name}}` gives `{name}`, and all other braces are plain text."""

    def __init__(
        self, template: str, *, name: str = "", description: str = "", partials: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__([template], name, description, partials)
        self.template = template

    def format(self, /, **values: Any) -> str:
        return self._fill([self.template], values)[0]

    def format_messages(self, /, **values: Any) -> list[Message]:
        return [Message.user(self.format(**values))]


class ChatPromptTemplate(Template):
    """Several messages, each a `(role, text)` pair, a dictionary with `role` and `content`, or a `Message`."""

    def __init__(
        self,
        messages: Iterable[tuple[str, str] | Mapping[str, str] | Message],
        *,
        name: str = "",
        description: str = "",
        partials: Mapping[str, Any] | None = None,
    ) -> None:
        self.messages = [_message(each) for each in messages]
        super().__init__([message.content for message in self.messages], name, description, partials)

    def format_messages(self, /, **values: Any) -> list[Message]:
        texts = self._fill([message.content for message in self.messages], values)
        return [replace(message, content=text) for message, text in zip(self.messages, texts, strict=True)]


def _message(given: object) -> Message:
    match given:
        case Message():
            return given
        case [str(role), str(text)] | {"role": str(role), "content": str(text)} if role in _ROLES:
            return Message(_ROLES[role], text)
    raise ConfigError(f"{given!r:.80} is no message. Give (role, text), with the role system, user or assistant.")


T = TypeVar("T", bound=Template)


class PromptRegistry(Mapping[str, Template]):
    """Templates by name. Adding a name again replaces it."""

    def __init__(self, *templates: Template) -> None:
        self._templates: dict[str, Template] = {}
        for template in templates:
            self.add(template)

    def add(self, template: T) -> T:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", template.name):
            raise ConfigError(f"A prompt's name is {template.name!r}. Give name= as 1 to 40 of A-Z a-z 0-9 _ -.")
        self._templates[template.name] = template
        return template

    def __getitem__(self, name: str) -> Template:
        if name not in self._templates:
            raise UnknownPrompt(f"There is no prompt '{name}'.{did_you_mean(name, self._templates)}")
        return self._templates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._templates)

    def __len__(self) -> int:
        return len(self._templates)


class UnknownPrompt(ConfigError, KeyError):
    __str__ = ConfigError.__str__
