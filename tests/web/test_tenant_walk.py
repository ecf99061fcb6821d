"""Every operation of the OpenAPI schema, with another tenant's ids and names, and with each scope missing."""

import json
from itertools import count
from urllib.parse import quote

import pytest

from airwing.records.tenants import SCOPES
from support.neighbours import ASSISTANT, FORGED, NAME, OWNER, SECRET, comparable, plant, two_fleets
from support.serving import serving

PUBLIC = {"check_health", "check_readiness"}
OPERATORS = {"list_workers", "list_queues", "get_metrics", "list_backlog"}


def operations(http):
    """Reads first and deletions last, so that one pass with one key meets what it has written."""
    schema = http.get("/openapi.json").json()
    found = [
        {**operation, "method": method.upper(), "path": path, "models": schema["components"]["schemas"]}
        for path, methods in schema["paths"].items()
        for method, operation in methods.items()
        if operation["operationId"] not in PUBLIC
    ]
    return sorted(found, key=lambda each: (each["method"] != "GET", each["method"] == "DELETE"))


def scopes_of(operation):
    return operation["security"][0]["key"]


def values(job, call, name=NAME, key_id="0" * 16):
    """A value for each parameter and field, or None to leave it out. One that is missing here fails the walk."""
    names = "threadId runId consumer schedule session group collection notebook key path name idempotency_key knowledge"
    unused = """status agent mode since until limit cursor timeout after deltas last-event-id step version at top_k
        files encoding limits retention priority knowledge_filter arguments is_error base64 title importance
        embedding_model weight max_queued period agents modes shared_knowledge scopes by start_at timezone shared
        parentRunId protocolVersion state tools context forwardedProps resume"""
    return {
        **dict.fromkeys(names.split(), name),
        **dict.fromkeys(["prompt", "text", "content", "reason", "result", "query"], NAME),
        **dict.fromkeys(unused.split()),
        "id": job,
        "parent": job,
        "forked_from": job,
        "call_id": call,
        "tenant": OWNER,
        "key_id": key_id,
        "messages": [{"role": "user", "content": NAME}],
        "texts": [NAME],
        "ids": ["1-0"],
        "format": 1,
        "events": [],
        "follow": False,
        "delay": 600,
        "cron": "@yearly",
        "if_busy": "interrupt",
        "max_cost": 1,
        "max_running": 1,
        "language": "french",
        "documents": [{"key": name, "text": NAME}],
        "metadata": {NAME: "a"},
        "where": json.dumps({NAME: SECRET}),
    }


def requests(operation, given):
    """The operation with its required parameters, and then with each optional one as well."""
    if operation["operationId"] == "run_agent":  # with no message, a run reads its thread
        given = given | {"agent": "assistant", "messages": []}
    parameters = [each for each in operation.get("parameters", []) if given[each["name"]] is not None]
    path = operation["path"].format_map({name: quote(str(value), safe="") for name, value in given.items()})
    queries = {each["name"]: given[each["name"]] for each in parameters if each["in"] == "query"}
    if "metadata" in queries:
        queries["metadata"] = given["where"]
    always = {"follow", *(each["name"] for each in parameters if each["required"])}
    body = None
    if schema := operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema"):
        model = operation["models"][schema.get("anyOf", [schema])[0]["$ref"].rpartition("/")[2]]
        body = {name: given[name] for name in model["properties"] if given[name] is not None}
    for extra in [None, *(name for name in queries if name not in always)]:
        params = {name: value for name, value in queries.items() if name in always or name == extra}
        yield {"method": operation["method"], "url": path, "params": params, "json": body}
    if "multipart/form-data" in operation.get("requestBody", {}).get("content", {}):
        fields = {name: value if isinstance(value, str) else json.dumps(value) for name, value in body.items()}
        yield {"method": operation["method"], "url": path, "data": fields, "files": {"files": (NAME, b"a")}}


def bearer(http, tenant, scopes=SCOPES):
    return {"authorization": f"Bearer {http.client.tenant(tenant).create_key('a key', scopes).secret}"}


@pytest.fixture
def fleets(redis_server, namespace):
    with two_fleets(redis_server.url, namespace) as fleets:
        yield fleets


@pytest.fixture
def http(host, connection):
    with serving([ASSISTANT], connection) as client:
        yield host(client)


def test_every_route_answers_another_tenant_as_if_the_data_did_not_exist(fleets, host):
    """Each request goes to a fleet that has the data and to one that has none, and the answers must be the same."""
    servers, walk, tenants = [host(fleets.full), host(fleets.empty)], [], map("other-{}".format, count())

    def compare(request, keys):
        full, empty = (http.request(**request, headers=key) for http, key in zip(servers, keys, strict=True))
        assert (full.status_code, comparable(full.text)) == (empty.status_code, comparable(empty.text)), request
        assert full.status_code < 500 and SECRET not in full.text, request
        return full.status_code

    def new_tenant():
        name = next(tenants)
        return [bearer(http, name) for http in servers]

    keys = new_tenant()
    for operation in operations(servers[0]):
        for job in fleets.jobs if "{id}" in operation["path"] else fleets.jobs[:1]:
            for request in requests(operation, values(job, fleets.call, key_id=fleets.key.id)):
                if request["method"] != "GET":
                    keys = new_tenant()  # which has nothing of its own under these names
                refused = "operator" in scopes_of(operation) or "tenant" in request.get("params", {})
                assert compare(request, keys) in ([403] if refused else [200, 201, 204, 404]), request
                walk += [request] if job == fleets.jobs[0] else []
        if "{id}" not in operation["path"]:
            for request in requests(operation, values(fleets.jobs[0], fleets.call, FORGED)):
                compare(request, keys)

    keys, reads = new_tenant(), [request for request in walk if request["method"] == "GET"]
    writes = [request for request in walk if request["method"] not in ("GET", "DELETE")]
    for request in [*writes, *reads, *(request for request in walk if request["method"] == "DELETE")]:
        compare(request, keys)

    # The same reads do find the data, for its owner.
    owner = {"authorization": f"Bearer {fleets.key.secret}"}
    reads = [request for request in reads if not request["url"].endswith("/comparison")]  # its job is no replay
    answers = [servers[0].request(**request, headers=owner) for request in reads]
    assert {answer.status_code for answer in answers} == {200, 403}
    assert sum(SECRET in answer.text for answer in answers) > 20


def test_every_route_refuses_a_key_that_lacks_one_of_its_scopes(http):
    without = {scope: bearer(http, OWNER, [each for each in SCOPES if each != scope]) for scope in SCOPES}
    without["operator"] = bearer(http, OWNER)
    for operation in operations(http):
        name, scopes = operation["operationId"], scopes_of(operation)
        if name in OPERATORS or operation["path"].startswith(("/v1/tenants", "/v1/webhooks")):
            assert scopes == ["operator"], name
        elif name not in ("get_me", "get_catalog"):
            only_reads = operation["method"] == "GET" or name in ("parse_markdown", "acknowledge_updates")
            assert scopes == ["read"] if only_reads else set(scopes) - {"read"}, name
        for request in requests(operation, values("no-job", "no-call") | {"tenant": OWNER}):
            for scope in scopes:
                answer = http.request(**request, headers=without[scope])
                assert (answer.status_code, scope in answer.json()["error"]["message"]) == (403, True), request
            if scopes == ["operator"]:
                assert http.request(**request, headers={"airwing-tenant": OWNER}).status_code == 403, request
            else:
                enough = bearer(http, OWNER, scopes or ["decide"])
                assert http.request(**request, headers=enough).status_code in (200, 201, 204, 404, 409), request


def test_no_route_shows_content_to_a_key_that_cannot_read(http):
    own, key = plant(http.client.for_tenant(OWNER)), bearer(http, OWNER, ["submit", "decide", "manage"])
    http.client.job(own.jobs[1]).deny(own.call, SECRET, by=SECRET)  # a later decision is told of this one
    statuses = set()
    for operation in sorted(operations(http), key=lambda each: "/calls/" not in each["path"]):
        for job in own.jobs:
            for request in requests(operation, values(job, own.call)):
                answer = http.request(**request, headers=key)
                assert SECRET not in answer.text, request
                statuses.add((operation["operationId"], answer.status_code))
    assert {("cancel_job", 200), ("retry_job", 201), ("deny_call", 200), ("approve_call", 409)} <= statuses


def test_a_route_that_declares_no_scope_is_the_operators(web):
    def add_routes(app):
        app.get("/v1/new")(lambda: "fine")
        app.mount("/mounted", type(app)())
        return app

    http = web(wrap=add_routes)
    for path in ("/v1/new", "/mounted/openapi.json"):
        assert [http.get(path, headers=key).status_code for key in ({}, bearer(http, OWNER))] == [200, 403]
