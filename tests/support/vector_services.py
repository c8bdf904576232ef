"""Stand-ins for Pinecone and Weaviate, which their own clients talk to. Pages are short, so that paging is used."""

import contextlib
import operator
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support.knowledge import json_server

PAGE = 3
_PINECONE_TESTS = {
    "$eq": operator.eq,
    "$gte": operator.ge,
    "$in": lambda have, wanted: bool(set(have) & set(wanted)),
    "$nin": lambda have, unwanted: have not in unwanted,
}


@contextlib.contextmanager
def pinecone():
    spaces = {}

    def answer(method, path, headers, body):
        if headers["Api-Key"] != "pc-key":
            return 401, {"error": {"code": "UNAUTHENTICATED", "message": "Invalid API key"}}
        rows = spaces.setdefault(body["namespace"], {})
        tests = [(key, *test) for key, tests in body.get("filter", {}).items() for test in tests.items()]
        chosen = [
            row
            for _, row in sorted(rows.items())
            if all(_PINECONE_TESTS[test](row["metadata"][key], value) for key, test, value in tests)
        ]
        if path == "/vectors/upsert":
            for row in body["vectors"]:  # Every number comes back as a float.
                row["metadata"] = {k: float(v) if isinstance(v, int) else v for k, v in row["metadata"].items()}
                rows[row["id"]] = row
            return 200, {"upsertedCount": len(body["vectors"])}
        if path == "/vectors/delete":
            for key in body["ids"]:
                rows.pop(key, None)
            return 200, {}
        if path == "/query":
            scored = [{**row, "score": float(np.dot(row["values"], body["vector"]))} for row in chosen]
            return 200, {"matches": sorted(scored, key=lambda row: -row["score"])[: body["topK"]], "namespace": ""}
        assert path == "/vectors/fetch_by_metadata"
        start = int(body.get("paginationToken", 0))
        end = start + min(body["limit"], PAGE)
        more = {"pagination": {"next": str(end)}} if end < len(chosen) else {}
        return 200, {"vectors": {row["id"]: row for row in chosen[start:end]}, "namespace": body["namespace"], **more}

    with json_server(answer) as url:
        yield url


@contextlib.contextmanager
def weaviate():
    """Yields the URL and the gRPC port."""
    import grpc
    from weaviate.proto.v1 import base_pb2, batch_delete_pb2, batch_pb2, search_get_pb2, weaviate_pb2_grpc

    definitions, collections = {}, {}
    tests = {
        "EQUAL": operator.eq,
        "NOT_EQUAL": operator.ne,
        "GREATER_THAN": operator.gt,
        "GREATER_THAN_EQUAL": operator.ge,
    }

    def rest(method, path, headers, body):
        if path == "/v1/meta":
            return 200, {"version": "1.34.0", "modules": {}}
        if (method, path) == ("POST", "/v1/schema"):
            definitions[body["class"]], collections[body["class"]] = body, {}
            return 200, body
        found = definitions.get(path.removeprefix("/v1/schema/"))
        return (200, found) if found else (404, {})

    def passes(fields, wanted):
        test = base_pb2.Filters.Operator.Name(wanted.operator).removeprefix("OPERATOR_")
        if test in ("AND", "UNSPECIFIED"):
            return all(passes(fields, part) for part in wanted.filters)
        return tests[test](fields[wanted.target.property], getattr(wanted, wanted.WhichOneof("test_value")))

    def vector_of(message):
        return np.frombuffer(message.vector_bytes or message.vectors[0].vector_bytes, "<f4")

    class Service(weaviate_pb2_grpc.WeaviateServicer):
        def BatchObjects(self, request, context):
            for sent in request.objects:
                fields = dict(sent.properties.non_ref_properties.items())
                assert set(fields) == {each["name"] for each in definitions[sent.collection]["properties"]}
                collections[sent.collection][sent.uuid] = fields, vector_of(sent) if sent.vector_bytes else None
            return batch_pb2.BatchObjectsReply()

        def BatchDelete(self, request, context):
            rows = collections[request.collection]
            keys = [key for key, (fields, _) in rows.items() if passes(fields, request.filters)][:PAGE]
            for key in keys:
                del rows[key]
            return batch_delete_pb2.BatchDeleteReply(matches=len(keys), successful=len(keys))

        def Search(self, request, context):
            rows = [
                (key, *row) for key, row in collections[request.collection].items() if passes(row[0], request.filters)
            ]
            asked = set(request.bm25_search.query.split())
            scores = {key: len(asked & set(fields["terms"].split())) for key, fields, _ in rows}
            if request.HasField("near_vector"):
                scores = {key: float(vector @ vector_of(request.near_vector)) for key, _, vector in rows}
            rows = sorted((row for row in rows if scores[row[0]] or not asked), key=lambda row: -scores[row[0]])
            for order in request.sort_by:
                rows = sorted(rows, key=lambda row: row[1][order.path[0]])[:PAGE]
            reply = search_get_pb2.SearchReply()
            for key, fields, _ in rows[: request.limit]:
                facts = {
                    "score": scores[key],
                    "score_present": True,
                    "distance": 1 - scores[key],
                    "distance_present": True,
                }
                result = reply.results.add(metadata={"id_as_bytes": uuid.UUID(key).bytes, **facts})
                for name in request.properties.non_ref_properties:
                    value, shown = fields[name], result.properties.non_ref_props.fields[name]
                    setattr(shown, *(("text_value", value) if isinstance(value, str) else ("int_value", int(value))))
            return reply

    server = grpc.server(ThreadPoolExecutor(1))
    weaviate_pb2_grpc.add_WeaviateServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with json_server(rest) as url:
            yield url, port
    finally:
        server.stop(0).wait()
