"""The RPCs of google.firestore.v1.Firestore that the fake answers.

Transactions, listeners and reads at a past time are refused as unimplemented.
"""

import math

from google.cloud.firestore_v1 import types
from google.rpc.status_pb2 import Status
from grpc import StatusCode

from tests.rig.firestore.errors import RefusedError
from tests.rig.firestore.queries import Query
from tests.rig.firestore.values import Document, Value, get_field, number, parse_path, project

_DEFAULT_PAGE_SIZE = 300


def _masked(document, request):
    return project(document, request.mask.field_paths) if request.HasField("mask") else document


def _page(ids, request):
    remaining = [id_ for id_ in ids if id_ > request.page_token]
    page = remaining[: request.page_size or _DEFAULT_PAGE_SIZE]
    return page, page[-1] if len(page) < len(remaining) else ""


def commit(database, request):
    results, now = database.commit(request.writes)
    return types.CommitResponse.pb()(write_results=results, commit_time=now)


def batch_write(database, request):
    reply = types.BatchWriteResponse.pb()()
    for write in request.writes:
        try:
            reply.write_results.extend(database.commit([write])[0])
            reply.status.add()
        except RefusedError as refusal:
            reply.write_results.add()
            reply.status.append(Status(code=refusal.code.value[0], message=str(refusal)))
    return reply


def batch_get_documents(database, request):
    response, now, replies = types.BatchGetDocumentsResponse.pb(), database.now(), []
    # Firestore promises no order here, so code that assumes one should fail.
    for name in reversed(dict.fromkeys(request.documents)):
        document = database.get(name)
        if document is None:
            replies.append(response(missing=name, read_time=now))
        else:
            replies.append(response(found=_masked(document, request), read_time=now))
    database.billed["reads"] += len(replies)
    return replies


def run_query(database, request):
    query = Query(request.structured_query)
    query.require_index(database.indexes)
    documents, skipped = database.run(request.parent, query)
    database.billed["reads"] += max(1, len(documents) + skipped)
    if selected := [field.field_path for field in request.structured_query.select.fields]:
        documents = [project(document, selected) for document in documents]
    response, now = types.RunQueryResponse.pb(), database.now()
    return [response(document=d, read_time=now) for d in documents] or [response(read_time=now)]


def run_aggregation_query(database, request):
    asked = request.structured_aggregation_query
    if any(aggregation.HasField("avg") for aggregation in asked.aggregations):
        raise RefusedError(StatusCode.UNIMPLEMENTED, "the fake can count and sum, not average")
    summed = [parse_path(a.sum.field.field_path) for a in asked.aggregations if a.HasField("sum")]
    query = Query(asked.structured_query)
    query.require_index(database.indexes, summed)
    documents, _ = database.run(request.parent, query)
    documents = [d for d in documents if all(get_field(d, path) is not None for path in summed)]
    database.billed["reads"] += max(1, math.ceil(len(documents) / 1000))
    reply = types.RunAggregationQueryResponse.pb()(read_time=database.now())
    for place, aggregation in enumerate(asked.aggregations, 1):
        total = len(documents)
        if aggregation.HasField("sum"):
            path = parse_path(aggregation.sum.field.field_path)
            total = sum(number(get_field(document, path)) or 0 for document in documents)
        elif aggregation.count.HasField("up_to"):
            total = min(total, aggregation.count.up_to.value)
        value = Value(integer_value=total) if isinstance(total, int) else Value(double_value=total)
        reply.result.aggregate_fields[aggregation.alias or f"field_{place}"].CopyFrom(value)
    return [reply]


def list_documents(database, request):
    collection = f"{request.parent}/{request.collection_id}"
    ids = database.children(collection)
    if not request.show_missing:
        ids = [id_ for id_ in ids if database.get(f"{collection}/{id_}") is not None]
    page, token = _page(ids, request)
    database.billed["reads"] += max(1, len(page))
    reply = types.ListDocumentsResponse.pb()(next_page_token=token)
    for name in (f"{collection}/{id_}" for id_ in page):
        stored = database.get(name)
        reply.documents.append(Document(name=name) if stored is None else _masked(stored, request))
    return reply


def list_collection_ids(database, request):
    page, token = _page(database.children(request.parent), request)
    database.billed["reads"] += 1
    return types.ListCollectionIdsResponse.pb()(collection_ids=page, next_page_token=token)


UNARY = {
    "Commit": commit,
    "BatchWrite": batch_write,
    "ListDocuments": list_documents,
    "ListCollectionIds": list_collection_ids,
}
STREAMING = {
    "BatchGetDocuments": batch_get_documents,
    "RunQuery": run_query,
    "RunAggregationQuery": run_aggregation_query,
}
