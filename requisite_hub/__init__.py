"""One MCP server in front of many: capabilities resolved by priority, with agents and workflows as tools."""

from importlib import import_module
from typing import TYPE_CHECKING

from requisite_hub._runtime.version import __version__ as __version__

# Names load on first use, so that the command line and a plain relay pay only for what they touch.
_HOMES = {
    "_runtime.logging": ["configure_logging"],
    "agents.agent": ["Agent"],
    "agents.chat": ["ChatResponse"],
    "agents.events": [
        "Compacted",
        "Finished",
        "Partial",
        "RunEvent",
        "Started",
        "Step",
        "Text",
        "Thinking",
        "ToolCalled",
        "ToolReturned",
        "Update",
    ],
    "agents.handle": ["RunHandle"],
    "agents.hooks": ["HookError", "Hooks", "ToolUse"],
    "agents.loop": ["Loop"],
    "agents.options": ["AgentOptions"],
    "agents.skills": ["Skill"],
    "agents.startable": ["RunOptions"],
    "ai": ["AI"],
    "core.context": ["Approval", "Caller", "Decision"],
    "core.events": ["Event", "Events"],
    "core.ledger": ["BudgetError", "TraceStep"],
    "core.questions": ["Question", "RunError"],
    "core.results": ["Result"],
    "core.run_results": ["AnswerError", "RunResult", "RunStatus"],
    "core.tools": ["Permission", "Tool"],
    "core.usage": ["Usage"],
    "errors": [
        "CapabilityError",
        "ConfigError",
        "HubError",
        "LimitError",
        "OutcomeUnknown",
        "ProtocolError",
        "ToolError",
        "Unavailable",
    ],
    "hub.handles": ["CallerView", "Tools"],
    "hub.hub": ["Hub", "HubOptions"],
    "knowledge.hits": ["Hit"],
    "knowledge.retriever": ["Retriever"],
    "models.attachments": ["File", "Image"],
    "models.errors": ["ModelError"],
    "models.messages": ["Delta", "Message", "Model", "Request", "Response", "ToolCall"],
    "models.rate_limiter": ["RateLimiter"],
    "models.templates": ["ChatPromptTemplate", "PromptRegistry", "PromptTemplate"],
    "runs.handle": ["RunsHandle"],
    "runs.views": [
        "AnswerRecord",
        "ItemRecord",
        "QuestionRecord",
        "RunDetails",
        "RunRecord",
        "ScheduleRecord",
        "StepRecord",
    ],
    "store.conversation_index": ["ConversationInfo"],
    "store.errors": ["StoreError"],
    "tools.builtins": ["BuiltinSetup"],
    "tools.confinement": ["Confinement"],
    "tools.context": ["ToolContext"],
    "tools.functions": ["FunctionTool", "ToolOptions", "tool"],
    "tools.pages": ["Html"],
    "workflows.errors": ["WorkflowError"],
    "workflows.flow": ["Flow", "FlowOptions"],
    "workflows.forks": ["Fork"],
    "workflows.graph": ["END", "START", "Graph", "GraphOptions"],
    "workflows.mapping": ["Map"],
    "workflows.steps": ["Ask", "Call"],
    "workflows.teams": ["Team"],
    "workflows.tool_node": ["ToolNode"],
    "workflows.workflow": ["Workflow"],
    "workflows.worktrees": ["Worktree"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from requisite_hub._runtime.logging import configure_logging as configure_logging
    from requisite_hub.agents.agent import Agent as Agent
    from requisite_hub.agents.chat import ChatResponse as ChatResponse
    from requisite_hub.agents.events import Compacted as Compacted
    from requisite_hub.agents.events import Finished as Finished
    from requisite_hub.agents.events import Partial as Partial
    from requisite_hub.agents.events import RunEvent as RunEvent
    from requisite_hub.agents.events import Started as Started
    from requisite_hub.agents.events import Step as Step
    from requisite_hub.agents.events import Text as Text
    from requisite_hub.agents.events import Thinking as Thinking
    from requisite_hub.agents.events import ToolCalled as ToolCalled
    from requisite_hub.agents.events import ToolReturned as ToolReturned
    from requisite_hub.agents.events import Update as Update
    from requisite_hub.agents.handle import RunHandle as RunHandle
    from requisite_hub.agents.hooks import HookError as HookError
    from requisite_hub.agents.hooks import Hooks as Hooks
    from requisite_hub.agents.hooks import ToolUse as ToolUse
    from requisite_hub.agents.loop import Loop as Loop
    from requisite_hub.agents.options import AgentOptions as AgentOptions
    from requisite_hub.agents.skills import Skill as Skill
    from requisite_hub.agents.startable import RunOptions as RunOptions
    from requisite_hub.ai import AI as AI
    from requisite_hub.core.context import Approval as Approval
    from requisite_hub.core.context import Caller as Caller
    from requisite_hub.core.context import Decision as Decision
    from requisite_hub.core.events import Event as Event
    from requisite_hub.core.events import Events as Events
    from requisite_hub.core.ledger import BudgetError as BudgetError
    from requisite_hub.core.ledger import TraceStep as TraceStep
    from requisite_hub.core.questions import Question as Question
    from requisite_hub.core.questions import RunError as RunError
    from requisite_hub.core.results import Result as Result
    from requisite_hub.core.run_results import AnswerError as AnswerError
    from requisite_hub.core.run_results import RunResult as RunResult
    from requisite_hub.core.run_results import RunStatus as RunStatus
    from requisite_hub.core.tools import Permission as Permission
    from requisite_hub.core.tools import Tool as Tool
    from requisite_hub.core.usage import Usage as Usage
    from requisite_hub.errors import CapabilityError as CapabilityError
    from requisite_hub.errors import ConfigError as ConfigError
    from requisite_hub.errors import HubError as HubError
    from requisite_hub.errors import LimitError as LimitError
    from requisite_hub.errors import OutcomeUnknown as OutcomeUnknown
    from requisite_hub.errors import ProtocolError as ProtocolError
    from requisite_hub.errors import ToolError as ToolError
    from requisite_hub.errors import Unavailable as Unavailable
    from requisite_hub.hub.handles import CallerView as CallerView
    from requisite_hub.hub.handles import Tools as Tools
    from requisite_hub.hub.hub import Hub as Hub
    from requisite_hub.hub.hub import HubOptions as HubOptions
    from requisite_hub.knowledge.hits import Hit as Hit
    from requisite_hub.knowledge.retriever import Retriever as Retriever
    from requisite_hub.models.attachments import File as File
    from requisite_hub.models.attachments import Image as Image
    from requisite_hub.models.errors import ModelError as ModelError
    from requisite_hub.models.messages import Delta as Delta
    from requisite_hub.models.messages import Message as Message
    from requisite_hub.models.messages import Model as Model
    from requisite_hub.models.messages import Request as Request
    from requisite_hub.models.messages import Response as Response
    from requisite_hub.models.messages import ToolCall as ToolCall
    from requisite_hub.models.rate_limiter import RateLimiter as RateLimiter
    from requisite_hub.models.templates import ChatPromptTemplate as ChatPromptTemplate
    from requisite_hub.models.templates import PromptRegistry as PromptRegistry
    from requisite_hub.models.templates import PromptTemplate as PromptTemplate
    from requisite_hub.runs.handle import RunsHandle as RunsHandle
    from requisite_hub.runs.views import AnswerRecord as AnswerRecord
    from requisite_hub.runs.views import ItemRecord as ItemRecord
    from requisite_hub.runs.views import QuestionRecord as QuestionRecord
    from requisite_hub.runs.views import RunDetails as RunDetails
    from requisite_hub.runs.views import RunRecord as RunRecord
    from requisite_hub.runs.views import ScheduleRecord as ScheduleRecord
    from requisite_hub.runs.views import StepRecord as StepRecord
    from requisite_hub.store.conversation_index import ConversationInfo as ConversationInfo
    from requisite_hub.store.errors import StoreError as StoreError
    from requisite_hub.tools.builtins import BuiltinSetup as BuiltinSetup
    from requisite_hub.tools.confinement import Confinement as Confinement
    from requisite_hub.tools.context import ToolContext as ToolContext
    from requisite_hub.tools.functions import FunctionTool as FunctionTool
    from requisite_hub.tools.functions import ToolOptions as ToolOptions
    from requisite_hub.tools.functions import tool as tool
    from requisite_hub.tools.pages import Html as Html
    from requisite_hub.workflows.errors import WorkflowError as WorkflowError
    from requisite_hub.workflows.flow import Flow as Flow
    from requisite_hub.workflows.flow import FlowOptions as FlowOptions
    from requisite_hub.workflows.forks import Fork as Fork
    from requisite_hub.workflows.graph import END as END
    from requisite_hub.workflows.graph import START as START
    from requisite_hub.workflows.graph import Graph as Graph
    from requisite_hub.workflows.graph import GraphOptions as GraphOptions
    from requisite_hub.workflows.mapping import Map as Map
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
