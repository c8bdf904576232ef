"""Prompts with `{variables}`, and a registry of them."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self, TypeVar

from requisite_hub._runtime.codec import Json
from requisite_hub.core.templates import MissingValue, fill_text, placeholders
from requisite_hub.errors import ConfigError, did_you_mean
from requisite_hub.models.messages import Message, Role

_ROLES: dict[str, Role] = {
    "system": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
}


class Template(ABC):
    """A prompt with variables."""

    def __init__(self, texts: Iterable[str], name: str, description: str, partials: Mapping[str, Any] | None) -> None:
        self.name = name
        self.description = description
        found = list(placeholders(list(texts)))
        self._fields = tuple(dict.fromkeys(placeholder.name for placeholder in found))
        self._needed = {placeholder.name for placeholder in found if not placeholder.optional}
        self._partials = self._known(partials or {})

    @property
    def variables(self) -> tuple[str, ...]:
        """The names that still need a value."""
        return tuple(name for name in self._fields if name in self._needed and name not in self._partials)

    def partial(self, /, **values: Any) -> Self:
        """Returns a copy with these values as its defaults. A function is called each time that the prompt is made."""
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
        try:
            return [fill_text(text, values) for text in texts]
        except MissingValue as error:
            raise ConfigError(f"{self._label} has no value for {{{error.path}}}.{error.advice}") from None

    def format(self, /, **values: Any) -> str:
        """Returns the text with these values put in. Several messages are joined by blank lines."""
        return "\n\n".join(message.content for message in self.format_messages(**values))

    @abstractmethod
    def format_messages(self, /, **values: Any) -> list[Message]:
        """Returns the messages with these values put in."""

    @property
    def definition(self) -> Json:
        """The template as an MCP prompt."""
        arguments = [{"name": name, "required": name in self.variables} for name in self._fields]
        return {"name": self.name, "description": self.description, "arguments": arguments}

    def get(self, arguments: Json) -> Json:
        """Answers MCP's `prompts/get`."""
        # Hosts send "" for an optional argument that was left blank. MCP has no system role.
        given = {name: value for name, value in arguments.items() if value != "" or name in self.variables}
        messages = [
            {"role": "assistant" if m.role == "assistant" else "user", "content": {"type": "text", "text": m.content}}
            for m in self.format_messages(**given)
        ]
        return {"description": self.description, "messages": messages}


class PromptTemplate(Template):
    """A prompt of one text, in which `{name}`, `{name.field}` and `{name?}` are variables and `{{name}}` is text."""

    def __init__(
        self, template: str, *, name: str = "", description: str = "", partials: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__([template], name, description, partials)
        self.template = template

    def format(self, /, **values: Any) -> str:
        """Returns the text with these values put in."""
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
        """Adds a template under its name, and returns it."""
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
