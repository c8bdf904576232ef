"""Sends callers' requests to one external server, and a second time only what the server is known not to have run."""

import weakref
from time import monotonic

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.deadlines import Deadline, Expired
from requisite_hub.core.context import CallContext
from requisite_hub.core.notices import session_or_run
from requisite_hub.core.results import Result
from requisite_hub.core.rules import Rerouted
from requisite_hub.core.tools import does_more
from requisite_hub.errors import OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.upstream.capacity import Capacity
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.conversation import converse
from requisite_hub.upstream.link import Link
from requisite_hub.upstream.links import Links
from requisite_hub.upstream.lost_state import LostState
from requisite_hub.upstream.problems import problem_of, shown_to
from requisite_hub.upstream.server import Server
from requisite_hub.upstream.transport import HeadersRefused, SessionLost


class Sender:
    def __init__(self, server: Server, links: Links, capacity: Capacity) -> None:
        self._server = server
        self._links = links
        self._capacity = capacity
        self._is_remote = server.settings.is_remote
        self._in_flight = 0
        self.lost_state = LostState(server.name)

    async def request(
        self, method: str, params: Json, context: CallContext, *, wait_for_start: bool = True, tool: Json | None = None
    ) -> Result:
        """Raises `ProtocolError` for an answer that is an error, `Unavailable` or `OutcomeUnknown`."""
        link = self._links.own(context)
        instance = link.instance
        if instance.held_until:
            instance.check_hold()
        if self._in_flight >= self._capacity.calls_per_server:
            raise self._capacity.too_many_calls(self._server.name)
        if self._is_remote:
            self._capacity.take_socket(self._server.name, context.caller)
        self._in_flight += 1
        instance.calls += 1
        link.was_called = True
        try:
            for last_try in (False, True):
                connection = instance.connection
                if connection is None or instance.state != "ready" or connection.ending.done():
                    connection = await link.connected(wait_for_start=wait_for_start or last_try)
                    self._check_still_allowed(tool, context)
                if context.rules.outdated and not method.startswith("tasks/"):
                    raise Rerouted
                try:
                    with Deadline(self._server.timeout, context.pauses):
                        result = await converse(connection, method, params, context, tool)
                    break
                except (SessionLost, HeadersRefused) as error:  # Either way, the server did not run it.
                    if last_try:
                        raise
                    if isinstance(error, HeadersRefused):
                        link.lists.outdate("tools")
                        await link.renew_tools(self._server.timeout)
                        self._check_still_allowed(tool, context)
        except ProtocolError:
            instance.answered()
            raise
        except Expired as error:
            instance.went_unanswered(self._server.timeout)
            raise OutcomeUnknown(str(error)) from error
        except (Unavailable, OutcomeUnknown) as error:
            if error.retry_after:
                instance.hold(error.retry_after)
            error.args = (shown_to(context, problem_of(error)),)
            raise
        finally:
            self._in_flight -= 1
            instance.calls -= 1
            instance.used_at = monotonic()
            if self._is_remote:
                self._capacity.give_back_socket(self._server.name, context.caller)
        instance.answered()
        result.server = self._server
        if tool is not None and connection is not None:
            self._note_connection(link, connection, result, context)
        return result

    def _check_still_allowed(self, tool: Json | None, context: CallContext) -> None:
        """The rules were applied to the tool as it was listed before, and a list has just been fetched."""
        if tool is None:
            return
        if tool["name"] in self._server.withheld(context):
            raise Unavailable(f"it has changed, and is withheld until `requisite-hub trust {self._server.name}`")
        now = (self._server.tools(context) or {}).get(tool["name"])
        if now is not None and does_more(now, tool):
            raise Unavailable("it now says that it does more than it did when it was listed. Call it again.")

    def _note_connection(self, link: Link, connection: Connection, result: Result, context: CallContext) -> None:
        """Whoever may rely on the server's state is the session, or else the outermost run, or else the caller."""
        user: object = context.host.lasting_session
        run = None
        if user is None and context.run is not None:
            run = session_or_run(context)
            user = id(run)
        elif user is None:
            user = link.key if self._server.personal else context.caller.id
        last = self.lost_state.last_answered_by.get(user)
        if last != connection.serial and connection.transport.has_session and result.is_complete:
            self.lost_state.note(user, connection, result, context)
            if run is not None and last is None:
                weakref.finalize(run, self.lost_state.forget, user)
