"""How a hub's components are connected: the stack that every call passes, and the table of MCP methods."""

from collections.abc import Callable
from functools import partial
from typing import Any

from requisite_hub.agents.hooked import Hooked
from requisite_hub.core.events import Events
from requisite_hub.core.home import Home
from requisite_hub.core.tools import Toolset
from requisite_hub.namespace.search.service import ToolSearch
from requisite_hub.policy.guard import Guard
from requisite_hub.policy.limited import Limited
from requisite_hub.policy.quotas import Quotas
from requisite_hub.policy.search import Searched
from requisite_hub.serving.changes import Changes
from requisite_hub.serving.dispatch import Handler
from requisite_hub.serving.handshake import Handshake
from requisite_hub.serving.offerings import Offerings
from requisite_hub.serving.tasks import Tasks
from requisite_hub.serving.tools import ToolMethods
from requisite_hub.telemetry.call_log import CallLog
from requisite_hub.telemetry.observed import Observed, ObservedRead
from requisite_hub.telemetry.service import Telemetry


def wrapper_stack(
    *,
    guard: Guard,
    hooks: list[Any],
    home: Home,
    calls: CallLog,
    quotas: Quotas,
    telemetry: Telemetry,
    events: Events,
    search: ToolSearch,
) -> Toolset:
    """Returns the one path of all calls. A call meets the first wrapper first, and the guard last."""
    wrappers: list[Callable[[Toolset], Toolset]] = [
        # `hub_call` becomes the call that it stands for, so the rest see real names.
        partial(Searched, view=guard.view, search=search),
        # A call is observed even if a limit refuses it.
        partial(Observed, events=events, telemetry=telemetry, calls=calls),
        # It counts against the limits even if the profile refuses it.
        partial(Limited, guard=guard, quotas=quotas),
        # Hooks may change arguments, so they come before the guard asks for approval.
        partial(Hooked, guard=guard, hooks=hooks, home=home),  # type: ignore[list-item]
    ]
    toolset: Toolset = guard
    for wrap in reversed(wrappers):
        toolset = wrap(toolset)
    return toolset


def method_table(
    *,
    handshake: Handshake,
    tools: ToolMethods,
    offerings: Offerings,
    changes: Changes,
    tasks: Tasks,
    quotas: Quotas,
    telemetry: Telemetry,
    events: Events,
) -> dict[str, Handler]:
    """Returns the handler of each MCP request that the hub answers."""
    return {
        "initialize": handshake.initialize,
        "server/discover": handshake.discover,
        "ping": handshake.ping,
        "logging/setLevel": handshake.set_level,
        "subscriptions/listen": changes.listen,
        "tools/list": changes.list_tools,
        "tools/call": tools.call,
        "prompts/list": offerings.list_prompts,
        "prompts/get": quotas.counted(ObservedRead("prompts/get", offerings.get_prompt, events, telemetry)),
        "resources/list": partial(offerings.list_resources, "resources"),
        "resources/templates/list": partial(offerings.list_resources, "resourceTemplates"),
        "resources/read": quotas.counted(ObservedRead("resources/read", offerings.read_resource, events, telemetry)),
        "resources/subscribe": offerings.subscribe,
        "resources/unsubscribe": offerings.unsubscribe,
        "completion/complete": offerings.complete,
        "tasks/get": partial(tasks.route, "tasks/get"),
        "tasks/update": partial(tasks.route, "tasks/update"),
        "tasks/cancel": partial(tasks.route, "tasks/cancel"),
        "tasks/result": partial(tasks.route, "tasks/result"),
        "tasks/list": tasks.list_tasks,
    }
