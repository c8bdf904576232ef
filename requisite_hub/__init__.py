"""One MCP server in front of many: capabilities resolved by priority, with agents and workflows as tools."""

from importlib import import_module
from typing import TYPE_CHECKING

from requisite_hub._runtime.version import __version__ as __version__

# Names load on first use, so that the command line and a plain relay pay only for what they touch.
_HOMES = {
    "agents.agent": ["Agent"],
    "ai": ["AI"],
    "agents.hooks": ["Hooks"],
    "agents.skills": ["Skill"],
    "core.ledger": ["BudgetError"],
    "_runtime.logging": ["configure_logging"],
    "knowledge.retriever": ["Retriever"],
    "models.errors": ["ModelError"],
    "models.messages": ["Image", "Message", "ToolCall"],
    "models.rate_limiter": ["RateLimiter"],
    "models.templates": ["ChatPromptTemplate", "PromptRegistry", "PromptTemplate"],
    "workflows.workflow": ["Workflow"],
    "workflows.graph": ["END", "START", "Graph"],
    "tools.builtins": ["BuiltinSetup"],
    "tools.confinement": ["Confinement"],
    "core.context": ["Caller"],
    "errors": ["CapabilityError", "ConfigError", "HubError", "LimitError", "ProtocolError", "ToolError"],
    "core.events": ["Event"],
    "tools.functions": ["ToolContext", "tool"],
    "core.results": ["Result"],
    "core.runs": ["RunResult"],
    "core.tools": ["Permission", "Tool"],
    "agents.chat": ["ChatResponse"],
    "workflows.forks": ["Fork"],
    "workflows.teams": ["Team"],
    "workflows.worktrees": ["Worktree"],
    "workflows.steps": ["Ask", "Call"],
    "workflows.tool_node": ["ToolNode"],
    "workflows.errors": ["WorkflowError"],
    "hub.handles": ["Tools"],
    "hub.hub": ["Hub"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from requisite_hub._runtime.logging import configure_logging as configure_logging
    from requisite_hub.agents.agent import Agent as Agent
    from requisite_hub.agents.chat import ChatResponse as ChatResponse
    from requisite_hub.agents.hooks import Hooks as Hooks
    from requisite_hub.agents.skills import Skill as Skill
    from requisite_hub.ai import AI as AI
    from requisite_hub.core.context import Caller as Caller
    from requisite_hub.core.events import Event as Event
    from requisite_hub.core.ledger import BudgetError as BudgetError
    from requisite_hub.core.results import Result as Result
    from requisite_hub.core.runs import RunResult as RunResult
    from requisite_hub.core.tools import Permission as Permission
    from requisite_hub.core.tools import Tool as Tool
    from requisite_hub.errors import CapabilityError as CapabilityError
    from requisite_hub.errors import ConfigError as ConfigError
    from requisite_hub.errors import HubError as HubError
    from requisite_hub.errors import LimitError as LimitError
    from requisite_hub.errors import ProtocolError as ProtocolError
    from requisite_hub.errors import ToolError as ToolError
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
    from requisite_hub.tools.builtins import BuiltinSetup as BuiltinSetup
    from requisite_hub.tools.confinement import Confinement as Confinement
    from requisite_hub.tools.functions import ToolContext as ToolContext
    from requisite_hub.tools.functions import tool as tool
    from requisite_hub.workflows.errors import WorkflowError as WorkflowError
    from requisite_hub.workflows.forks import Fork as Fork
    from requisite_hub.workflows.graph import END as END
    from requisite_hub.workflows.graph import START as START
    from requisite_hub.workflows.graph import Graph as Graph
    from requisite_hub.workflows.steps import Ask as Ask
    from requisite_hub.workflows.steps import Call as Call
    from requisite_hub.workflows.teams import Team as Team
    from requisite_hub.workflows.tool_node import ToolNode as ToolNode
    from requisite_hub.workflows.workflow import Workflow as Workflow
    from requisite_hub.workflows.worktrees import Worktree as Worktree
else:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name: str) -> object:
        if name not in _HOME_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
