"""One MCP server in front of many: capabilities resolved by priority, with agents and workflows as tools."""

from importlib import import_module
from typing import TYPE_CHECKING

from requisite_hub.core.version import __version__ as __version__

# Names load on first use, so that the command line and a plain relay pay only for what they touch.
_HOMES = {
    "api.agent": ["Agent"],
    "api.ai": ["AI"],
    "agents.hooks": ["Hooks"],
    "agents.skills": ["Skill"],
    "core.ledger": ["BudgetError"],
    "core.logging": ["configure_logging"],
    "knowledge.retriever": ["Retriever"],
    "models.errors": ["ModelError"],
    "models.messages": ["Image", "Message", "ToolCall"],
    "models.rate_limiter": ["RateLimiter"],
    "models.templates": ["ChatPromptTemplate", "PromptRegistry", "PromptTemplate"],
    "api.workflow": ["Graph", "Workflow"],
    "workflows.graph": ["END", "START"],
    "core.builtins": ["BuiltinSetup"],
    "core.confinement": ["Confinement"],
    "core.context": ["Caller"],
    "core.errors": ["CapabilityError", "ConfigError", "HubError", "LimitError", "ProtocolError", "ToolError"],
    "core.events": ["Event"],
    "core.functions": ["ToolContext", "tool"],
    "core.results": ["Result"],
    "core.runs": ["RunResult"],
    "core.tools": ["Permission", "Tool"],
    "api.asking": ["ChatResponse"],
    "api.teams": ["Fork", "Team", "Worktree"],
    "workflows.steps": ["Ask", "Call"],
    "workflows.tool_node": ["ToolNode"],
    "workflows.errors": ["WorkflowError"],
    "hub.handles": ["Tools"],
    "hub.hub": ["Hub"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from requisite_hub.agents.hooks import Hooks as Hooks
    from requisite_hub.agents.skills import Skill as Skill
    from requisite_hub.api.agent import Agent as Agent
    from requisite_hub.api.ai import AI as AI
    from requisite_hub.api.asking import ChatResponse as ChatResponse
    from requisite_hub.api.teams import Fork as Fork
    from requisite_hub.api.teams import Team as Team
    from requisite_hub.api.teams import Worktree as Worktree
    from requisite_hub.api.workflow import Graph as Graph
    from requisite_hub.api.workflow import Workflow as Workflow
    from requisite_hub.core.builtins import BuiltinSetup as BuiltinSetup
    from requisite_hub.core.confinement import Confinement as Confinement
    from requisite_hub.core.context import Caller as Caller
    from requisite_hub.core.errors import CapabilityError as CapabilityError
    from requisite_hub.core.errors import ConfigError as ConfigError
    from requisite_hub.core.errors import HubError as HubError
    from requisite_hub.core.errors import LimitError as LimitError
    from requisite_hub.core.errors import ProtocolError as ProtocolError
    from requisite_hub.core.errors import ToolError as ToolError
    from requisite_hub.core.events import Event as Event
    from requisite_hub.core.functions import ToolContext as ToolContext
    from requisite_hub.core.functions import tool as tool
    from requisite_hub.core.ledger import BudgetError as BudgetError
    from requisite_hub.core.logging import configure_logging as configure_logging
    from requisite_hub.core.results import Result as Result
    from requisite_hub.core.runs import RunResult as RunResult
    from requisite_hub.core.tools import Permission as Permission
    from requisite_hub.core.tools import Tool as Tool
    from requisite_hub.hub.handles import Tools as Tools
    from requisite_hub.hub.hub import Hub as Hub
    from requisite_hub.knowledge.retriever import Retriever as Retriever
    from requisite_hub.models.errors import ModelError as ModelError
    from requisite_hub.models.messages import Image as Image
    from requisite_hub.models.messages import Message as Message
    from requisite_hub.models.messages import ToolCall as ToolCall
    from requisite_hub.models.rate_limiter import RateLimiter as RateLimiter
    from requisite_hub.models.templates import ChatPromptTemplate as ChatPromptTemplate
    from requisite_hub.models.templates import PromptRegistry as PromptRegistry
    from requisite_hub.models.templates import PromptTemplate as PromptTemplate
    from requisite_hub.workflows.errors import WorkflowError as WorkflowError
    from requisite_hub.workflows.graph import END as END
    from requisite_hub.workflows.graph import START as START
    from requisite_hub.workflows.steps import Ask as Ask
    from requisite_hub.workflows.steps import Call as Call
    from requisite_hub.workflows.tool_node import ToolNode as ToolNode
else:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name: str) -> object:
        if name not in _HOME_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
