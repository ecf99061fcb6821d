"""Every public method of the clients and their handles, found by reflection, with another tenant's ids and names."""

import inspect
from contextlib import aclosing
from itertools import count

import pytest

import airwing.client
from airwing.client import AirwingError, AsyncClient, Client, Forbidden
from airwing.client.blocking import Blocking, inner
from support.neighbours import FORGED, NAME, OWNER, SECRET, comparable, two_fleets

# How a client gives each kind of handle. A new kind that is missing here fails the walk.
HANDLES = {
    "Client": None,
    "Job": "job",
    "Session": "session",
    "Collection": "knowledge",
    "Notebook": "notebook",
    "Group": "group",
    "Schedule": "schedule",
    "Tenant": "tenant",
    "Webhook": "webhook",
}
OPERATORS = {"workers", "queues", "tenant", "tenants", "for_tenant", "webhook", "webhooks"}
# The same calls of these do find the data, for its owner.
READS = {"jobs", "sessions", "info", "events", "export", "read_file", "get", "search", "grep", "recall", "notes"}
READS |= {"schedules"}
KINDS = sorted(
    name
    for name in airwing.client.__all__
    if inspect.isclass(kind := getattr(airwing.client, name)) and issubclass(kind, Blocking)
)


def methods(kind):
    return [name for name, _ in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")]


def values(job, call, name, file):
    """A value for each parameter, or None to leave it out. One that is missing here fails the walk."""
    unused = """status agent mode since until limit cursor by after deltas step at version top_k offset output_type
        limits arguments is_error title importance prune hidden moved encoding progress wait scopes caps"""
    options = dict.fromkeys(["session", "group", "notebook", "knowledge", "idempotency_key"], name)
    return {
        **dict.fromkeys(["name", "session", "group", "key", "path", "consumer", "idempotency_key"], name),
        **dict.fromkeys(["prompt", "text", "content", "reason", "result", "query"], NAME),
        **dict.fromkeys(unused.split()),
        "job_id": job,
        "parent": job,
        "id": job,
        "call_id": call,
        "delivery_id": NAME,
        "tenant": OWNER,
        "timeout": 0.01,
        "follow": False,
        "max_cost": 1,
        "max_running": 1,
        "language": "french",
        "model": None,
        "messages": [{"role": "user", "content": NAME}],
        "export": {"format": 1, "session": name, "events": []},
        "paths": file,
        "documents": {name: NAME},
        "metadata": {NAME: "a"},
        "where": {NAME: SECRET},
        "options": options | {"delay": 600, "if_busy": "interrupt"},
    }


def calls(method, given):
    """The keywords of a call with the required parameters, and then of one for each optional parameter as well."""
    parameters = list(inspect.signature(method).parameters.values())[1:]
    needed = [p for p in parameters if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    always = {p.name: given[p.name] for p in parameters if p in needed or p.name in ("timeout", "follow")}
    if method.__name__ in ("for_tenant", "tenant"):
        yield {"name": OWNER}
    elif method.__name__ == "schedule":
        yield always
        yield always | {"prompt": NAME, "cron": "@yearly"} | given["options"] | {"idempotency_key": None}
    elif any(p.kind is p.VAR_KEYWORD for p in parameters):
        yield always | given["options"]
    else:
        yield always
        yield from (
            always | {p.name: given[p.name]} for p in parameters if p.name not in always and given[p.name] is not None
        )


async def settled(value):
    if inspect.isawaitable(value):
        return await value
    if inspect.isasyncgen(value):
        async with aclosing(value):
            return [item async for item in value]
    return list(value) if inspect.isgenerator(value) else value


async def outcome(client, kind, subject, method, keywords):
    try:
        handle = await settled(getattr(client, HANDLES[kind])(subject)) if HANDLES[kind] else client
        return await settled(getattr(handle, method)(**keywords))
    except (AirwingError, TimeoutError) as error:
        return error


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("ingest") / "a.txt").write_text(NAME)
    return path


@pytest.mark.parametrize("prefix", ["", "Async"])
async def test_every_method_treats_another_tenants_data_as_if_it_did_not_exist(redis_server, namespace, file, prefix):
    """Each call is made on a fleet that has the data and on one that has none, and the outcomes must be the same."""
    tenants, found_by_owner = map("other-{}".format, count()), set()
    with two_fleets(redis_server.url, namespace) as fleets:
        operators = [inner(client) if prefix else client for client in (fleets.full, fleets.empty)]
        for kind in KINDS:
            for method in methods(handle := getattr(airwing.client, prefix + kind)):
                name = next(tenants)  # which has nothing of its own under these names
                subjects = {"Job": fleets.jobs, "Tenant": [OWNER]}.get(kind, [NAME, FORGED])
                for subject in subjects:
                    given = values(fleets.jobs[1], fleets.call, FORGED if subject == FORGED else NAME, file)
                    for keywords in calls(getattr(handle, method), given):
                        call = kind, subject, method, keywords
                        full, empty = [await outcome(each.for_tenant(name), *call) for each in operators]
                        assert comparable(repr(full)) == comparable(repr(empty)), call
                        assert SECRET not in repr(full), call
                        operators_own = kind in ("Tenant", "Webhook") or "tenant" in keywords or method in OPERATORS
                        assert isinstance(full, Forbidden) == operators_own, call
                        if method in READS and SECRET in repr(await outcome(operators[0].for_tenant(OWNER), *call)):
                            found_by_owner.add(method)
    assert found_by_owner == READS


def test_the_walk_reaches_every_async_class():
    async_kinds = {name.removeprefix("Async") for name in airwing.client.__all__ if name.startswith("Async")}
    assert async_kinds == set(KINDS) == set(HANDLES)
    assert methods(Client) == methods(AsyncClient)
