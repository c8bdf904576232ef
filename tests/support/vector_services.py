"""Stand-ins for Pinecone and Weaviate, which their own clients talk to. They have the services' limits and quirks."""

import contextlib
import json
import operator
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support.knowledge import json_server

PAGE = 3
"""Pinecone's pages and Weaviate's deletes are short, so that paging is used."""
_PINECONE_TESTS = {
    "$eq": operator.eq,
    "$gte": operator.ge,
    "$in": lambda have, wanted: bool(set(have if isinstance(have, list) else [have]) & set(wanted)),
    "$nin": lambda have, unwanted: have not in unwanted,
}


def _pinecone_passes(fields, wanted):
    if parts := wanted.get("$and") or wanted.get("$or"):
        return (all if "$and" in wanted else any)(_pinecone_passes(fields, part) for part in parts)
    tests = [(key, *test) for key, tests in wanted.items() for test in tests.items()]
    return all(key in fields and _PINECONE_TESTS[test](fields[key], value) for key, test, value in tests)


def _pinecone_holds(value):
    return isinstance(value, str | int | float) or (isinstance(value, list) and all(type(one) is str for one in value))


@contextlib.contextmanager
def pinecone(behind=lambda: False):
    """While `behind()` is true, reads do not see the writes made meanwhile."""
    spaces, visible, deletes = {}, {}, []

    def answer(method, path, headers, body):
        if headers["Api-Key"] != "pc-key":
            return 401, {"error": {"code": "UNAUTHENTICATED", "message": "Invalid API key"}}
        name = body["namespace"]
        if not behind():
            visible[name] = dict(spaces.get(name, {}))
        if path == "/vectors/upsert":
            for row in body["vectors"]:
                if len(json.dumps(row["metadata"])) > 40_960 or not all(map(_pinecone_holds, row["metadata"].values())):
                    return 400, {"code": 3, "message": "Metadata is too large, or not flat"}
                # Every number comes back as a float.
                row["metadata"] = {k: float(v) if isinstance(v, int) else v for k, v in row["metadata"].items()}
                spaces.setdefault(name, {})[row["id"]] = row
            return 200, {"upsertedCount": len(body["vectors"])}
        if path == "/vectors/delete":
            if name not in spaces:
                return 404, {"code": 5, "message": "Namespace not found"}
            deletes.append(time.monotonic())
            if len(deletes) > 5 and deletes[-1] - deletes[-6] < 1:
                return 429, {"code": 8, "message": "Too many deletes by metadata"}
            rows = spaces[name]
            spaces[name] = {
                key: row for key, row in rows.items() if not _pinecone_passes(row["metadata"], body["filter"])
            }
            return 200, {}
        chosen = [
            row for _, row in sorted(visible.get(name, {}).items()) if _pinecone_passes(row["metadata"], body["filter"])
        ]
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
        if method == "POST":
            definitions[path.split("/")[3]]["properties"].append(body)
            return 200, body
        found = definitions.get(path.removeprefix("/v1/schema/"))
        if not found:
            return 404, {}
        defaults = {"indexFilterable": True, "indexSearchable": True}
        return 200, found | {"properties": [defaults | each for each in found["properties"]]}

    def passes(fields, wanted):
        test = base_pb2.Filters.Operator.Name(wanted.operator).removeprefix("OPERATOR_")
        if test in ("AND", "UNSPECIFIED"):
            return all(passes(fields, part) for part in wanted.filters)
        if test == "CONTAINS_ANY":
            return bool(set(fields.get(wanted.target.property, ())) & set(wanted.value_text_array.values))
        return tests[test](fields[wanted.target.property], getattr(wanted, wanted.WhichOneof("test_value")))

    def vector_of(message):
        return np.frombuffer(message.vector_bytes or message.vectors[0].vector_bytes, "<f4")

    class Service(weaviate_pb2_grpc.WeaviateServicer):
        def BatchObjects(self, request, context):
            for sent in request.objects:
                fields = dict(sent.properties.non_ref_properties.items())
                fields |= {array.prop_name: list(array.values) for array in sent.properties.text_array_properties}
                assert set(fields) <= {each["name"] for each in definitions[sent.collection]["properties"]}
                collections[sent.collection][sent.uuid] = fields, vector_of(sent) if sent.vector_bytes else None
            return batch_pb2.BatchObjectsReply()

        def BatchDelete(self, request, context):
            rows = collections[request.collection]
            keys = [key for key, (fields, _) in rows.items() if passes(fields, request.filters)][:PAGE]
            for key in keys:
                del rows[key]
            return batch_delete_pb2.BatchDeleteReply(matches=len(keys), successful=len(keys))

        def Search(self, request, context):
            known = {each["name"] for each in definitions[request.collection]["properties"]}
            if request.offset + request.limit > 10_000 or not set(request.properties.non_ref_properties) <= known:
                context.abort(grpc.StatusCode.UNKNOWN, "query maximum results exceeded, or no such property")
            if request.after and (request.HasField("filters") or request.sort_by):
                context.abort(grpc.StatusCode.UNKNOWN, "a cursor takes no filter and no sort")
            rows = [
                (key, *row)
                for key, row in sorted(collections[request.collection].items())
                if key > request.after and passes(row[0], request.filters)
            ]
            asked = set(request.bm25_search.query.split())
            scores = {key: len(asked & set(fields["terms"].split())) for key, fields, _ in rows}
            if request.HasField("near_vector"):
                scores = {key: float(vector @ vector_of(request.near_vector)) for key, _, vector in rows}
            rows = sorted((row for row in rows if scores[row[0]] or not asked), key=lambda row: -scores[row[0]])
            for order in request.sort_by:
                # Text is sorted without regard to case, though filters compare its bytes.
                values = {key: fields[order.path[0]] for key, fields, _ in rows}
                rows.sort(key=lambda row: value.lower() if isinstance(value := values[row[0]], str) else value)
            reply = search_get_pb2.SearchReply()
            for key, fields, _ in rows[request.offset :][: request.limit]:
                facts = {
                    "score": scores[key],
                    "score_present": True,
                    "distance": 1 - scores[key],
                    "distance_present": True,
                }
                result = reply.results.add(metadata={"id_as_bytes": uuid.UUID(key).bytes, **facts})
                for name in set(request.properties.non_ref_properties) & set(fields):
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
