"""Prompt templates, published as MCP prompts."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from requisite_hub.config.loading import Config
from requisite_hub.errors import ConfigError
from requisite_hub.namespace.local import LocalItems

if TYPE_CHECKING:
    from requisite_hub.models.templates import PromptRegistry, Template


class PromptTemplates:
    def __init__(self, local: LocalItems) -> None:
        self._local = local
        self._configured: list[Template] = []
        self._added: dict[str, Template] = {}

    def configure(self, config: Config) -> None:
        if config.settings.prompts or self._configured:
            self._configured = [_template(name, config) for name in config.settings.prompts]
            self._publish()

    def adopt(self, thing: object) -> bool:
        # Whoever has a template has imported its module.
        if not (templates := sys.modules.get("requisite_hub.models.templates")):
            return False
        registry = templates.PromptRegistry(thing) if isinstance(thing, templates.Template) else thing
        if not isinstance(registry, templates.PromptRegistry):
            return False
        self._added.update(registry)
        self._publish()
        return True

    def registry(self, permits: Callable[[str], bool] = bool) -> "PromptRegistry":
        """A copy. Those added from Python win over the config's."""
        from requisite_hub.models.templates import PromptRegistry

        every = PromptRegistry(*self._configured, *self._added.values())
        return PromptRegistry(*(template for name, template in every.items() if permits(name)))

    def _publish(self) -> None:
        self._local.publish_prompts(dict(self.registry()))


def _template(name: str, config: Config) -> "Template":
    from requisite_hub.models.templates import ChatPromptTemplate, PromptRegistry, PromptTemplate

    entry = config.settings.prompts[name]
    template: Template
    try:
        if entry.messages:
            pairs = [(message.role, message.content) for message in entry.messages]
            template = ChatPromptTemplate(pairs, name=name, description=entry.description)
        else:
            template = PromptTemplate(entry.template or "", name=name, description=entry.description)
        return PromptRegistry().add(template.partial(**entry.defaults))
    except ConfigError as error:
        raise config.error(("prompts", name), str(error)) from error
