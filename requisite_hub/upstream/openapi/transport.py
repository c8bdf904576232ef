"""A transport that plays the server itself, so that a REST API gets catalogs, pins and OAuth as any other does."""

import hashlib
import weakref
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from yarl import URL

from requisite_hub._runtime import portal
from requisite_hub._runtime.arguments import parsed
from requisite_hub._runtime.codec import Json
from requisite_hub.core.schemas import wrong_arguments
from requisite_hub.errors import OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.upstream.http_client import Headers, HttpClient, retry_after
from requisite_hub.upstream.openapi.answers import ApiKeys, result_of
from requisite_hub.upstream.openapi.documents import ApiDocument
from requisite_hub.upstream.openapi.operations import RestApi, origin
from requisite_hub.upstream.openapi.styles import Unwritable
from requisite_hub.upstream.remote import RemoteTransport
from requisite_hub.upstream.transport import Pending
from requisite_hub.wire import protocol

_NO_ANSWER = (401, 408, 429)
"""With 5xx, the statuses that say nothing about what was asked."""
_apis: weakref.WeakValueDictionary[tuple[object, ...], RestApi] = weakref.WeakValueDictionary()
"""Callers who have connections of their own share one reading of the document."""


class OpenApi(RemoteTransport):
    has_exchanges = True
    has_session = False

    def __init__(
        self,
        document: str,
        base_url: str | None,
        headers: Headers,
        make_client: Callable[[str], HttpClient],
        plain_client: Callable[[str], HttpClient],
    ) -> None:
        """`document` is an http, https or file address. Unlike `make_client`, `plain_client` sends no OAuth token."""
        super().__init__(lambda: make_client(self._api.base_url), headers)
        self._document = document
        self._base_url = base_url
        self._make_api_client = make_client
        self._make_plain_client = plain_client
        self._keys = ApiKeys(base_url or "", self._headers)
        self._is_listed = False

    async def open(self) -> None:
        await self._load()
        await super().open()

    async def _load(self) -> None:
        data = await self._read(self._document)
        key = self._document, hashlib.sha256(data).digest(), self._base_url, *self._headers
        if (api := _apis.get(key)) is None:
            document = ApiDocument(self._document)
            await document.load(data, self._read)
            api = _apis[key] = await portal.in_thread(RestApi, document, self._base_url, self._headers)
        self._api: RestApi = api

    async def _read(self, address: str) -> bytes:
        """Reads the document, or a file that it refers to. It may refer only to what lies with it."""
        if origin(address) != origin(self._document):
            raise Unavailable("that lies at another address. Bundle the document into one file")
        if address.startswith("file:"):
            return await portal.in_thread(_read_file, _path(address), _path(self._document))
        # The headers are for the API. They go to the document's host only if base_url says that it is the API's.
        is_the_api = self._base_url is not None and origin(self._base_url) == origin(address)
        client = (self._make_api_client if is_the_api else self._make_plain_client)(address)
        try:
            async with await client.request("GET", client.url, self._headers if is_the_api else {}, None) as response:
                body = await client.body(response)
                if response.status in (401, 403) and self._headers and self._base_url is None:
                    raise Unavailable(
                        f"its OpenAPI document cannot be fetched: it answered HTTP {response.status}. "
                        "To fetch it with the headers, give a base_url on the same host."
                    )
                if response.status != 200:
                    raise Unavailable(f"its OpenAPI document cannot be fetched: {client.failure(response, b'')}")
                return body
        finally:
            await client.close()

    def send(self, message: Json, pending: Pending | None = None) -> None:
        if pending:
            self._start(self._answer(message["method"], message["params"], pending), pending)

    async def _answer(self, method: str, params: Json, pending: Pending) -> None:
        if method == "tools/call":
            result = await self._call(params["name"], parsed(params.get("arguments") or {}))
        elif method == "tools/list":
            result = await self._list()
        elif method == "initialize":
            result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {"listChanged": True}}}
        elif method == "ping":
            result = {}
        else:
            raise ProtocolError(protocol.METHOD_NOT_FOUND, f"Method not found: {method}")
        if not pending.future.done():
            pending.future.set_result(result)

    async def _list(self) -> Json:
        if self._is_listed:
            try:
                await self._load()
            except Unavailable as error:  # The API may be well, so this must not end the connection.
                raise OutcomeUnknown(str(error)) from error
        self._is_listed = True
        tools = [operation.definition for operation in self._api.operations.values()]
        return {"tools": tools, "_meta": {protocol.LEFT_OUT_KEY: self._api.left_out}}

    async def _call(self, name: str, arguments: Json) -> Json:
        operation = self._api.operations.get(name)
        if operation is None:
            raise Unavailable(f"its document no longer has the operation '{name}'")
        try:
            request = operation.request(arguments)
        except Unwritable as error:
            return wrong_arguments(name, operation.definition["inputSchema"], [str(error)]).fields
        headers = request.headers | self._headers
        if "cookie" in request.headers and "cookie" in self._headers:
            headers["cookie"] += f"; {request.headers['cookie']}"
        url = URL(request.url, encoded=True)
        async with await self._client.request(request.method, url, headers, request.body) as response:
            body = b"" if request.method == "HEAD" else await self._client.body(response)
            if response.status >= 500 or response.status in _NO_ANSWER or retry_after(response):
                raise self._client.failure(response, self._keys.hidden_in(body))
            return result_of(response, body, self._keys)


def _path(address: str) -> Path:
    return Path(url2pathname(urlsplit(address).path)).resolve()


def _read_file(path: Path, document: Path) -> bytes:
    if path != document and not (path.is_relative_to(document.parent) and path.suffix in (".json", ".yaml", ".yml")):
        raise Unavailable("that is no JSON or YAML file in the document's folder. Bundle the document into one file")
    try:
        return path.read_bytes()
    except OSError as error:
        raise Unavailable(f"the OpenAPI file {path.name} cannot be read: {error.strerror}") from error
