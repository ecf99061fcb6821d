"""`airwing tenants`: tenants' settings, their keys for the HTTP API, and erasing one."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from ..connection import connect, find_tenant
from ..output.terminal import (
    Part,
    command_line,
    count,
    dollars,
    fields,
    listing,
    note,
    say,
    warn,
    when,
    write,
    write_json,
)
from .options import Json

if TYPE_CHECKING:
    from ...records import ApiKey, TenantInfo

Name = Annotated[str, Argument(metavar="TENANT")]


def list_tenants(as_json: Json = False) -> None:
    """List the tenants, with their jobs and this period's spending."""
    with connect() as client:
        listing(client.tenants(), as_json, "No tenants.", _tenant_row)


def _tenant_row(info: "TenantInfo") -> dict[str, Part | None]:
    return {
        "tenant": info.name,
        "weight": f"{info.weight:g}",
        "running": _used(info.running, info.max_running),
        "queued": _used(info.queued, info.max_queued),
        "waiting": f"{info.waiting:,}",
        "spent": _spent(info),
        "status": ("erasing", "yellow") if info.erasing else None,
    }


def _used(used: int, cap: int | None) -> str:
    return f"{used:,} of {cap:,}" if cap else f"{used:,}"


def _spent(info: "TenantInfo") -> Part:
    cap = f" of {dollars(info.max_cost)}" if info.max_cost else ""
    style = "red" if info.max_cost and info.cost >= info.max_cost else ""
    return f"{dollars(info.cost) or '$0'}{cap} this {info.period}", style


def show(name: Name, as_json: Json = False) -> None:
    """Print a tenant's settings, unfinished jobs and spending."""
    with connect() as client:
        _show(find_tenant(client, name).info(), as_json)


def _show(info: "TenantInfo", as_json: bool) -> None:
    def allowed(names: Sequence[str] | None) -> str:
        return "any" if names is None else ", ".join(names) or "none"

    if as_json:
        return write_json(info)
    return fields(
        [
            *((name.capitalize(), value) for name, value in _tenant_row(info).items()),
            ("Resets", when(info.period_ends_at)),
            ("Agents", allowed(info.agents)),
            ("Modes", allowed(info.modes)),
            ("Shared", ", ".join(info.shared_knowledge)),
            ("Created", when(info.created_at)),
        ]
    )


def _names(option: str, help: str) -> Any:
    return Option(option, metavar="NAME", help=f"{help} Repeatable.")


def set_settings(
    name: Name,
    weight: Annotated[float | None, Option(metavar="N", help="Its share of a busy fleet. By default, 1.")] = None,
    max_running: Annotated[int | None, Option(metavar="N", help="Jobs at a time, children included.")] = None,
    max_queued: Annotated[int | None, Option(metavar="N", help="Refuse a submit with this many queued.")] = None,
    max_cost: Annotated[float | None, Option(metavar="DOLLARS", help="For each period.")] = None,
    period: Annotated[Literal["day", "month"] | None, Option(help="In UTC. By default, month.")] = None,
    agents: Annotated[list[str] | None, _names("--agent", "Allow only these agents.")] = None,
    modes: Annotated[list[str] | None, _names("--mode", "Allow only these modes.")] = None,
    shared: Annotated[list[str] | None, _names("--shared-knowledge", "Your collections that it may read.")] = None,
    clear: Annotated[list[str] | None, _names("--clear", "A setting to put back, such as max-cost or agents.")] = None,
    as_json: Json = False,
) -> None:
    """Make a tenant, or change its settings.

    A setting that is not given stays as it is. A list replaces the one that it had.
    """
    given: dict[str, Any] = {"weight": weight, "period": period}
    given |= {"max_running": max_running, "max_queued": max_queued, "max_cost": max_cost}
    given |= {"agents": agents or None, "modes": modes or None, "shared_knowledge": shared or None}
    cleared, sets = _settings_to_clear(clear or [], given), any(value is not None for value in given.values())
    if not sets and not cleared:
        raise BadParameter("Give a setting, such as --weight 1, or --clear.")
    with connect(create=sets) as client:
        tenant = client.tenant(name, **given) if sets else find_tenant(client, name)
        tenant.clear(*cleared)
        for missing in sorted(set(shared).difference(client.collections())) if shared else ():
            warn(f"You have no collection {missing!r} yet, so the tenant finds nothing in it.")
        _show(tenant.info(), as_json)


def _settings_to_clear(names: Sequence[str], given: dict[str, Any]) -> list[str]:
    """Checked before anything is set, so that a mistake changes nothing."""
    from ...records import InvalidInput
    from ...records.errors import unknown

    settings = [name.replace("-", "_") for name in names]
    for name, setting in zip(names, settings, strict=True):
        if setting not in given:
            raise InvalidInput(unknown("setting", name, [known.replace("_", "-") for known in given]))
        if given[setting] is not None:
            raise InvalidInput(f"{name} is both set and cleared. Choose one.")
    return settings


def erase(
    name: Name, yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False, as_json: Json = False
) -> None:
    """Cancel a tenant's jobs, and delete all that it has.

    If the command is cut off, the tenant stays shut and the workers finish the erasure.
    """
    with connect() as client:
        tenant = find_tenant(client, name)
        if not yes:
            _confirm_erasure(name)
        report = tenant.erase()
    if as_json:
        return write_json(report)
    say(f"Erased tenant {name!r}.")
    return fields(
        [
            ("Jobs", f"{report.jobs:,}, of which {report.cancelled:,} had not ended"),
            ("Sessions", f"{report.sessions:,}"),
            ("Knowledge", count(report.collections, "collection")),
            ("Notebooks", f"{report.notebooks:,}"),
            ("Schedules", f"{report.schedules:,}"),
            ("Keys", f"{report.keys:,}"),
        ]
    )


def _confirm_erasure(name: str) -> None:
    from ...records import AirwingError, InvalidInput

    if not sys.stdin.isatty():
        raise InvalidInput("An erasure cannot be undone, and there is no terminal to ask at. Add --yes.")
    warn(f"This deletes all jobs, sessions, files, knowledge, notes, schedules and keys of tenant {name!r}, for good.")
    note("Type its name to go on:")
    if sys.stdin.readline().strip() != name.strip():
        raise AirwingError("That is not its name, so nothing was erased.")


def create_key(
    name: Name,
    key_name: Annotated[str, Argument(metavar="NAME", help="Who holds it. Its decisions are logged under this name.")],
    scopes: Annotated[list[str] | None, _names("--scope", "read, submit, decide or manage. By default, all.")] = None,
    as_json: Json = False,
) -> None:
    """Make a key for the HTTP API, and print its secret, this once."""
    from ...records.tenants import SCOPES

    with connect(create=True) as client:
        key = find_tenant(client, name, may_be_new=True).create_key(key_name, scopes or SCOPES)
    note(f"Made key {key.id} ({', '.join(key.scopes)}). Keep its secret now: it cannot be shown again.")
    return write_json(key) if as_json else write(key.secret or "")


def list_keys(name: Name, as_json: Json = False) -> None:
    """List a tenant's keys, without their secrets."""

    def row(key: "ApiKey") -> dict[str, str]:
        return {"key": key.id, "created": when(key.created_at), "scopes": ", ".join(key.scopes), "name": key.name}

    with connect() as client:
        listing(find_tenant(client, name).keys(), as_json, "No keys.", row)


def revoke_key(name: Name, key_id: Annotated[str, Argument(metavar="KEY", help="The key's id.")]) -> None:
    """Stop a key at once, and close its open streams."""
    from ...records import NotFound

    with connect() as client:
        if not find_tenant(client, name).revoke_key(key_id):
            # The argument is not repeated, since it may be the secret.
            listed = command_line("tenants", "keys", "list", name)
            raise NotFound(f"Tenant {name!r} has no key with that id. `{listed}` has the ids.")
    note("Revoked.")
