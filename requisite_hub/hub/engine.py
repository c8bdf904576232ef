"""Makes a hub's components, and takes them through its life: configure, start, close. It lives on the hub's loop."""

import asyncio
from collections.abc import Callable
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.seal import Seal
from requisite_hub.agents.shared import Shared
from requisite_hub.config.loading import Config
from requisite_hub.config.servers import ServerSettings
from requisite_hub.core.context import Approval, CallContext, Host
from requisite_hub.core.events import Events
from requisite_hub.core.home import Home
from requisite_hub.core.results import Result
from requisite_hub.errors import ConfigError
from requisite_hub.hub import wiring
from requisite_hub.hub.access import Access
from requisite_hub.hub.agents import Agents
from requisite_hub.hub.dashboard import Dashboard
from requisite_hub.hub.knowledge import Knowledge
from requisite_hub.hub.prompts import PromptTemplates
from requisite_hub.hub.reloading import Reloading
from requisite_hub.hub.status import HubStatus, StatusTool
from requisite_hub.hub.status_file import StatusFile
from requisite_hub.hub.workflows import Workflows
from requisite_hub.namespace.local import LocalItems
from requisite_hub.namespace.namespace import Namespace
from requisite_hub.namespace.prompts import Prompts
from requisite_hub.namespace.resources import Resources
from requisite_hub.namespace.search.service import ToolSearch
from requisite_hub.policy.approvals import Approvals
from requisite_hub.policy.callers import Callers
from requisite_hub.policy.guard import Guard
from requisite_hub.policy.quotas import Quotas
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.runner import HubRunner
from requisite_hub.runs.tools import answer_task
from requisite_hub.serving.changes import Changes
from requisite_hub.serving.dispatch import Dispatcher
from requisite_hub.serving.handshake import Handshake
from requisite_hub.serving.offerings import Offerings
from requisite_hub.serving.sessions import Session
from requisite_hub.serving.tasks import Tasks
from requisite_hub.serving.tools import LocalClient, ToolMethods
from requisite_hub.telemetry.call_log import CallLog
from requisite_hub.telemetry.service import Telemetry
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.pool import Pool


class HubEngine:
    """Everything inside a hub. A component that the config does not use must import nothing heavy."""

    def __init__(
        self,
        config: Config,
        *,
        profile: str | None,
        approve: Callable[[Approval], Any] | None,
        set_up: Callable[[Config], None],
        deps: Any = None,
    ) -> None:
        """`set_up` runs the modules of a reloaded config that have not run yet."""
        self.added_servers: dict[str, ServerSettings] = {}
        self._starting: asyncio.Task[None] | None = None

        self.events = events = Events()
        self.callers = Callers(profile)
        self.quotas = Quotas(events)
        self.access = Access(self.callers, events)
        self.environment = environment = Environment(
            config, events, changed=self.changed, sign_in=self.access.sign_in, admit=self.quotas.admit_to_server
        )
        self.seal = Seal(environment.secret)
        self.pool = Pool(environment)
        self.namespace = Namespace(self.pool)
        self.local = LocalItems(self.namespace, self.changed)
        self.telemetry = Telemetry(environment)
        self.calls = CallLog(environment)
        self.approvals = Approvals(events, callback=approve, watched=self._is_watched, hold=self._hold)
        self.guard = Guard(self.namespace, self.approvals, self.callers, self.quotas, ahead=self.telemetry.ahead)
        self.status = HubStatus(self.guard, environment)
        self.local.publish_own(StatusTool(self.status))
        self.search = ToolSearch(environment)
        home = Home(deps, lambda: self.runner)
        self.shared = Shared(config, home)
        self.toolset = wiring.wrapper_stack(
            guard=self.guard,
            hooks=self.shared.hooks,
            home=home,
            calls=self.calls,
            quotas=self.quotas,
            telemetry=self.telemetry,
            events=events,
            search=self.search,
        )
        tools = self._wire_serving()

        self.client = LocalClient(tools, self.toolset, self.start)
        needs = RunNeeds(
            environment=environment,
            guard=self.guard,
            quotas=self.quotas,
            approvals=self.approvals,
            callers=self.callers,
            seal=self.seal,
            local=self.local,
            start=self.start,
            started=lambda: self.started,
        )
        self.runner = HubRunner(needs, self.client, self.shared, model_gates=[self.quotas.admit_model])
        self.templates = PromptTemplates(self.local)
        self.knowledge = Knowledge(self.local)
        self.agents = Agents(self.runner, self.shared)
        self.workflows = Workflows(self.runner, self.local, environment)
        self.reloading = Reloading(environment, self.pool, configure=self.configure, set_up=set_up)
        self.dashboard = Dashboard(
            environment=environment,
            guard=self.guard,
            approvals=self.approvals,
            callers=self.callers,
            runner=self.runner,
            status=self.status,
            telemetry=self.telemetry,
            calls=self.calls,
        )
        self.status_file = StatusFile(self.status, environment, self.pool, open_dashboard=self.dashboard.open_for_owner)
        self.configure(config)

    def _wire_serving(self) -> ToolMethods:
        resources = Resources(self.namespace, lambda context: self.guard.view(context).entries.values())
        tasks = Tasks(self.guard, local=self._answer_task)
        tools = ToolMethods(self.toolset, self.guard, tasks, resources)
        self.changes = Changes(self.callers, tools, resources, lambda: self.config.settings.limits)
        handshake = Handshake(self.guard, met=self.changes.add)
        offerings = Offerings(Prompts(self.namespace), resources, self.changes, self.callers)
        methods = wiring.method_table(
            handshake=handshake,
            tools=tools,
            offerings=offerings,
            changes=self.changes,
            tasks=tasks,
            quotas=self.quotas,
            telemetry=self.telemetry,
            events=self.events,
        )
        self.dispatcher = Dispatcher(
            methods,
            notices={
                "notifications/initialized": Session.initialized,
                "notifications/roots/list_changed": handshake.roots_changed,
            },
            callers=self.callers,
            seal=self.seal,
            on_session_end=(self.changes.forget, self.pool.forget),
            end_streams=self.changes.end_streams,
        )
        return tools

    @property
    def config(self) -> Config:
        return self.environment.config

    def configure(self, config: Config) -> None:
        """Takes a config. If a component refuses it, the one before stays in force."""
        before = self.config
        try:
            self._configure_components(config)
        except ConfigError:
            if before is not config:
                self._configure_components(before)
            raise
        self.configure_servers()

    def _configure_components(self, config: Config) -> None:
        self.environment.config = config
        self.namespace.declarations.capabilities = config.settings.capabilities
        self.callers.configure(config)
        self.approvals.configure(config)
        self.dispatcher.configure(config)
        self.access.configure(config)
        self.templates.configure(config)
        self.knowledge.configure(config)
        self.shared.configure(config)
        self.agents.configure(config)
        self.workflows.configure(config)
        self.quotas.configure(config)
        self.telemetry.configure(config)
        self.dashboard.configure(config)
        self.search.configure()

    def configure_servers(self) -> None:
        self.pool.configure({**self.config.settings.servers, **self.added_servers})

    def meet(self, host: Host) -> None:
        """Starts the hub for the one host that it serves, so that servers can be told what that host can do."""
        self.environment.sole_host = host
        self.pool.renew()
        self.configure_servers()
        self.begin()

    def adopt(self, thing: object) -> bool:
        """Takes something given to `hub.add`. Returns False if it is still to be published as a tool."""
        self.workflows.check(thing)
        return self.templates.adopt(thing) or self.agents.adopt(thing)

    def changed(self, kind: str) -> None:
        if kind == "tools":
            self.namespace.invalidate()
        self.changes.changed(kind)

    def _is_watched(self, caller: str) -> bool:
        return self.dashboard.watched(caller)

    async def _hold(self, approval: Approval, context: CallContext) -> Any:
        return await self.runner.runs.hold(approval, context)

    async def _answer_task(self, method: str, params: Json, context: CallContext) -> Result | None:
        runs = self.runner.runs
        return await answer_task(runs, method, params, context) if runs.offered else None

    @property
    def started(self) -> bool:
        return self._starting is not None

    def begin(self) -> "asyncio.Task[None]":
        """Starts the servers now, and the other components in the background."""
        if self._starting is None:
            self.pool.start()
            self._starting = portal.spawn(self._start_components())
        return self._starting

    async def _start_components(self) -> None:
        """Requests wait for this, so it must be quick."""
        self.reloading.start()
        self.status_file.start()
        self.workflows.start()
        await self.runner.runs.start()
        self.telemetry.start()
        self.dashboard.start()

    async def start(self) -> None:
        starting = self.begin()
        if not starting.done() and starting is not asyncio.current_task():
            await asyncio.shield(starting)

    async def close(self) -> None:
        if self._starting is None:
            return
        await portal.stop(self._starting)
        try:
            self.changes.end_streams()
            self.dispatcher.input_required.close()
            await self.search.close()
            await self.dashboard.close()
            await self.telemetry.stop()
            await self.quotas.close()
            await self.runner.runs.stop()
            await self.knowledge.stop()
            await self.status_file.stop()
            await self.reloading.stop()
        finally:
            await self.calls.usage.save()
            await self.pool.close()
            await self.callers.close()
            await self.shared.close()
            self._starting = None
            self.configure_servers()  # Fresh and unstarted, in case the hub is used again.
