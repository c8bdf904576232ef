"""The requests about prompts and resources."""

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import ProtocolError
from requisite_hub.namespace.prompts import Prompts
from requisite_hub.namespace.resources import Resources
from requisite_hub.policy.callers import Callers
from requisite_hub.serving.changes import Changes
from requisite_hub.serving.dispatch import needed, refuse_cursor
from requisite_hub.serving.handshake import session_of
from requisite_hub.wire import messages, protocol

_NO_SUGGESTIONS: Json = {"completion": {"values": []}}


class Offerings:
    def __init__(self, prompts: Prompts, resources: Resources, changes: Changes, callers: Callers) -> None:
        self._prompts = prompts
        self._resources = resources
        self._changes = changes
        self._checked = callers.under_present_rules

    async def list_prompts(self, params: Json, context: CallContext) -> Result:
        refuse_cursor(params)
        prompts = await self._checked(context, lambda: self._prompts.listing(context))
        self._changes.interested("prompts", context)
        return Result({"prompts": prompts})

    async def get_prompt(self, params: Json, context: CallContext) -> Result:
        arguments = None if params.get("arguments") is None else needed(params, "arguments", dict)
        return await self._checked(context, lambda: self._prompts.get(needed(params, "name"), arguments, context))

    async def list_resources(self, kind: str, params: Json, context: CallContext) -> Result:
        refuse_cursor(params)
        items = await self._checked(context, lambda: self._resources.listing(kind, context))
        self._changes.interested("resources", context)
        return Result({kind: items})

    async def read_resource(self, params: Json, context: CallContext) -> Result:
        return await self._checked(context, lambda: self._resources.read(needed(params, "uri"), context))

    async def subscribe(self, params: Json, context: CallContext) -> Result:
        session, uri = session_of(context), needed(params, "uri")

        def updated(notice: Json) -> None:
            session.send(messages.notice("notifications/resources/updated", notice))

        end = await self._changes.subscribe(uri, updated, context)
        if session.subscriptions.setdefault(uri, end) is not end:
            end()  # It had subscribed already.
        return Result({})

    async def unsubscribe(self, params: Json, context: CallContext) -> Result:
        if end := session_of(context).subscriptions.pop(needed(params, "uri"), None):
            end()
        return Result({})

    async def complete(self, params: Json, context: CallContext) -> Result:
        return await self._checked(context, lambda: self._complete(needed(params, "ref", dict), context))

    async def _complete(self, ref: Json, context: CallContext) -> Result:
        if ref.get("type") == "ref/prompt":
            prompt = await self._prompts.find(needed(ref, "name"), context)
            server, ref = prompt.server, {**ref, "name": prompt.name}
        elif ref.get("type") == "ref/resource":
            place = (await self._resources.places(needed(ref, "uri"), context))[0]
            server, ref = place.server, {**ref, "uri": place.uri}
        else:
            raise ProtocolError(protocol.INVALID_PARAMS, "The type of 'ref' must be ref/prompt or ref/resource.")
        if server is None or not server.offers("completions", context):
            return Result(dict(_NO_SUGGESTIONS))
        return await server.relay("completion/complete", {"ref": ref}, context)
