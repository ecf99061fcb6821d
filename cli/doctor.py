"""`airwing doctor`: what would stop jobs, or lose them, and how to mend it. It changes nothing."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Exit, Option

from .connection import read_settings
from .options import Json
from .terminal import count, duration, say, write_json

if TYPE_CHECKING:
    from ..client import Client
    from ..config.settings import Settings
    from ..models import Model
    from ..stores.redis.link import Link

MODEL_SECONDS = 60
MEMORY_SHARE = 0.8
FREE_DISK_BYTES = 1 << 30

Status = Literal["ok", "unknown", "warn", "fail"]
_STYLES: dict[Status, str] = {"ok": "green", "unknown": "dim", "warn": "yellow", "fail": "red"}


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str
    """For a warning or a failure, this ends with the mend."""


def doctor(
    mode: Annotated[
        list[str] | None,
        Option("--mode", "-m", metavar="NAME", help="A mode to check. Repeatable. By default, AIRWING_MODE."),
    ] = None,
    no_request: Annotated[bool, Option("--no-request", help="Do not send each model one tiny request.")] = False,
    strict: Annotated[bool, Option("--strict", help="Let a warning fail the check too.")] = False,
    as_json: Json = False,
) -> None:
    """Check Redis, the settings, the models and the queues.

    Exits with 1 if a check fails. Run it with a worker's environment.
    """
    from ..config.modes import split_list
    from ..records.secrets import redact

    findings: list[Finding] = []
    for finding in _findings(split_list(",".join(mode or [])), not no_request):
        findings.append(finding := replace(finding, message=redact(finding.message)))
        if not as_json:
            say((f"{finding.status:<8}", _STYLES[finding.status]), (f"{finding.check:<12}", "bold"), finding.message)
    tally = Counter(finding.status for finding in findings)
    passed = not tally["fail"] and not (strict and tally["warn"])
    if as_json:
        write_json({"passed": passed, "findings": [*map(asdict, findings)]})
    else:
        say(f"\n{count(tally['fail'], 'failure')}, {count(tally['warn'], 'warning')}.")
    raise Exit(0 if passed else 1)


def _findings(modes: Sequence[str], request: bool) -> Iterator[Finding]:
    from redis.exceptions import ResponseError

    from ..records import AirwingError

    try:
        (settings := read_settings()).all_modes()
    except AirwingError as error:
        yield Finding("settings", "fail", str(error))
        return
    yield Finding("settings", "ok", f"Namespace {settings.namespace}.")
    areas = {"redis": _redis(settings), "data": _data(settings.data_dir), "agents": _agents(settings, modes, request)}
    for check, findings in areas.items():
        try:
            yield from findings
        except AirwingError as error:
            yield Finding(check, "fail", str(error))
        except ResponseError as error:
            yield Finding(check, "fail", f"Redis refused a command: {error!s:.120}. Allow it, scripts included.")


def _redis(settings: "Settings") -> Iterator[Finding]:
    from ..client import Client
    from ..config.dev import redis_url
    from ..records import UnsupportedVersion
    from ..stores.redis.checks import require_supported, server_info
    from ..stores.redis.keys import FORMAT_VERSION
    from ..stores.redis.link import Link
    from ..stores.redis.scripts import run_blocking

    link = Link(redis_url(settings), settings.namespace)
    require_supported(link, info := server_info(link))
    version = info.get("valkey_version") or info.get("redis_version")
    yield Finding("redis", "ok", f"Reached {link.address}{f', version {version}, no Cluster' if version else ''}.")
    if version:
        yield from (_persistence(link, info), _eviction(info), _memory(info), _replicas(info, settings.wait_replicas))
    else:
        yield Finding("redis", "unknown", "It refuses INFO. See that it has `appendonly yes` and `noeviction`.")
    try:
        run_blocking(link, "read_workers", {})
    except UnsupportedVersion as error:
        yield Finding("format", "fail", str(error))
        return
    yield Finding("format", "ok", f"It runs scripts, and holds nothing newer than format {FORMAT_VERSION}.")
    yield from _queues(Client())
    link.call("SET", link.keys("nothing"), "", "XX")  # changes nothing, but is refused where a write would be
    link.call("PUBLISH", link.keys("signal", "nobody"), "")


def _config(link: "Link", name: str) -> str | None:
    """None on a managed Redis, which refuses CONFIG."""
    from redis.exceptions import ResponseError

    from ..records import ConfigError

    try:
        value: str | bytes | None = next(iter(link.call("CONFIG GET", name).values()), None)
    except (ResponseError, ConfigError):
        return None
    return value.decode() if isinstance(value, bytes) else value


def _persistence(link: "Link", info: dict[str, Any]) -> Finding:
    def found(status: Status, message: str) -> Finding:
        return Finding("persistence", status, message)

    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        return found("fail", "Redis could not write to its disk. Free some room, and see its log.")
    if info.get("aof_enabled"):
        loss = {"always": "nothing", "everysec": "a second or two of writes"}
        if (sync := _config(link, "appendfsync")) is None:
            return found("ok", "The append-only file is on. Redis does not tell how often it is synced.")
        if sync in loss:
            return found("ok", f"The append-only file is on. A power cut loses {loss[sync]} (appendfsync {sync}).")
        return found("warn", "A power cut can lose half a minute of writes. Set `appendfsync everysec` or `always`.")
    if (snapshots := _config(link, "save")) is None:
        return found("unknown", "No append-only file, and CONFIG is refused. Ask your provider what a restart loses.")
    lost = "all since its last snapshot, so steps may run twice" if snapshots else "every job"
    return found("warn", f"If Redis dies, it loses {lost}. Set `appendonly yes`.")


def _eviction(info: dict[str, Any]) -> Finding:
    policy, mend = str(info.get("maxmemory_policy", "")), "Set `maxmemory-policy noeviction`."
    if not policy:
        return Finding("eviction", "unknown", f"Redis does not tell its policy. {mend}")
    if policy.startswith("allkeys"):
        status = "fail" if info.get("maxmemory") else "warn"
        return Finding("eviction", status, f"At its maxmemory, {policy} drops parts of jobs and logs. {mend}")
    if policy != "noeviction":
        return Finding("eviction", "warn", f"At its maxmemory, {policy} drops uploads and rate limits. {mend}")
    return Finding("eviction", "ok", "noeviction.")


def _memory(info: dict[str, Any]) -> Finding:
    used = info.get("used_memory", 0)
    if not (limit := info.get("maxmemory")):
        mend = "Set `maxmemory` to about half of its memory, so that it refuses writes rather than being killed."
        return Finding("memory", "warn", f"Redis uses {_size(used)} and has no limit. {mend}")
    message = f"Redis uses {_size(used)} of {_size(limit)}."
    if used < MEMORY_SHARE * limit:
        return Finding("memory", "ok", message)
    mend = "Raise `maxmemory`, delete old sessions, or lower AIRWING_RETENTION_SECONDS."
    return Finding("memory", "warn" if used < limit else "fail", f"{message} {mend}")


def _replicas(info: dict[str, Any], wanted: int) -> Finding:
    if info.get("role") == "slave":
        return Finding("replicas", "fail", "This Redis is a replica. Point AIRWING_REDIS_URL at the primary.")
    replicas = info.get("connected_slaves", 0)
    message = f"Redis has {count(replicas, 'replica')}, and AIRWING_WAIT_REPLICAS is {wanted}."
    if replicas < wanted:
        return Finding("replicas", "fail", f"{message} Every submit will fail. Add replicas, or lower the setting.")
    if replicas and not wanted:
        return Finding("replicas", "warn", f"{message} A failover can lose acknowledged jobs. Set it to 1.")
    return Finding("replicas", "ok", message)


def _queues(client: "Client") -> Iterator[Finding]:
    workers = [worker for worker in client.workers() if not worker.draining]
    served = sorted({mode for worker in workers for mode in worker.modes})
    if workers:
        yield Finding("workers", "ok", f"{count(len(workers), 'live worker')}, for {', '.join(served)}.")
    else:
        yield Finding("workers", "warn", "No worker is alive, so nothing runs or expires. Start `airwing worker`.")
    for queue in (queues := [queue for queue in client.queues() if queue.depth]):
        waiting = f"Mode {queue.mode} has {count(queue.depth, 'job')} ready, for up to {duration(queue.oldest_seconds)}"
        if queue.mode in served:
            yield Finding("queues", "ok", f"{waiting}.")
        else:
            yield Finding("queues", "fail", f"{waiting}, and no worker. Start `airwing worker --mode {queue.mode}`.")
    if not queues:
        yield Finding("queues", "ok", "No job waits for a worker.")
    stranded = (job for job in client.jobs(status="queued", limit=1_000) if job.reason == "no_worker")
    for mode, agent in sorted({(job.mode, job.agent) for job in stranded if job.mode in served}):
        mend = "Name its module in their AIRWING_AGENTS."
        yield Finding("queues", "fail", f"Jobs wait for agent {agent!r}, which no worker of mode {mode} has. {mend}")


def _data(folder: Path) -> Iterator[Finding]:
    folder = folder.absolute()
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
        free = shutil.disk_usage(nearest).free
    except OSError as error:
        need = "Search indexes and `airwing health` need it. Point AIRWING_DATA_DIR at a local folder of this user's."
        yield Finding("data", "fail", f"{folder} cannot be written: {error.strerror}. {need}")
        return
    if free < FREE_DISK_BYTES:
        yield Finding("data", "warn", f"{folder} has only {_size(free)} free. Free some, or move AIRWING_DATA_DIR.")
    else:
        yield Finding("data", "ok", f"{folder} can be written, and has {_size(free)} free.")


def _agents(settings: "Settings", modes: Sequence[str], request: bool) -> Iterator[Finding]:
    from ..workers.roster import load_roster

    roster = load_roster(settings, modes)
    yield Finding("agents", "ok", f"{', '.join(roster.agents)}, in {', '.join(roster.modes)}.")
    models: dict[str, Model] = {}
    capped: set[str] = set()
    for agent in roster.agents.values():
        for config in roster.modes.values():
            used = {model.name: model for model in (roster.model(agent, config), roster.fallback(agent)) if model}
            models |= used
            capped |= set(used) if config.limits.strictest(agent.limits).max_cost else set[str]()
    for model in models.values():
        yield _reply(model, request)
        yield _window(model, settings)
        yield _price(model.name, settings, model.name in capped)


def _reply(model: "Model", request: bool) -> Finding:
    import asyncio

    from ..models.resolve import close_models
    from ..records import ModelError, ModelRequest, UserMessage

    async def ask() -> None:
        question = ModelRequest(instructions="", messages=[UserMessage("Say OK.")], settings={"max_tokens": 16})
        try:
            await asyncio.wait_for(model.reply(question, lambda _: None), MODEL_SECONDS)
        finally:
            await close_models()

    if model.name == "offline":
        return Finding("model", "warn", "offline is no language model. Set AIRWING_MODEL for real work.")
    if not request:
        return Finding("model", "unknown", f"{model.name} has what it needs for a request. None was sent.")
    try:
        asyncio.run(ask())
    except ModelError as error:
        if error.kind == "rate_limited":
            return Finding("model", "warn", f"{error} If that is usual, set AIRWING_RATE_LIMITS.")
        return Finding("model", "fail", f"{error} Check the model's name, and its provider's key and address.")
    except TimeoutError:
        return Finding("model", "fail", f"{model.name} gave no reply in {MODEL_SECONDS} s. Check its server.")
    except Exception as error:
        return Finding("model", "fail", f"{model.name} raised {error!r}. Mend its `reply`.")
    return Finding("model", "ok", f"{model.name} answers.")


def _window(model: "Model", settings: "Settings") -> Finding:
    from ..models.catalog import DEFAULT_WINDOW, context_window, has_price

    window = settings.context_window or context_window(model)
    told = settings.context_window or getattr(model, "context_window", None)
    # The table that has the prices has the windows, so the default for a model outside it is a guess.
    if not told and (model.name.startswith("ollama:") or (window == DEFAULT_WINDOW and not has_price(model.name, {}))):
        return Finding("window", "warn", f"{model.name}: {window:,} tokens is a guess. Set AIRWING_CONTEXT_WINDOW.")
    return Finding("window", "ok", f"{model.name}: {window:,} tokens.")


def _price(name: str, settings: "Settings", capped: bool) -> Finding:
    from ..models.catalog import priced
    from ..records import Usage

    samples = Usage(input_tokens=1_000), Usage(output_tokens=1_000)
    reading, writing = (priced(name, usage, settings.prices).cost for usage in samples)
    if reading is not None and writing is not None:
        return Finding("price", "ok", f"{name}: ${reading * 1e3:g} in, ${writing * 1e3:g} out, per million tokens.")
    if ":" not in name:
        return Finding("price", "unknown", f"{name} has no listed price. Its replies may carry their own cost.")
    message = f"{name} has no known price, so a job with a cost limit fails. Set AIRWING_PRICES."
    return Finding("price", "fail" if capped else "warn", message)


def _size(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"
