"""The command tree, and the one place where errors become messages and exit codes.

The modules imported here import nothing slow at their top, so that `--help` is quick.
"""

import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, NoReturn

from typer import Exit, Option, Typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from .commands import (
    config,
    doctor,
    download,
    fleet,
    groups,
    health,
    jobs,
    knowledge,
    migrate,
    notebooks,
    replay,
    running,
    schedules,
    sessions,
    steering,
    tenants,
    usage,
    webhooks,
)
from .commands.options import TIMED_OUT
from .connection import with_tenant_option
from .output.terminal import safe

Command = Callable[..., None]

RUN, JOBS, STEER, DATA, FLEET = SECTIONS = ("Run", "Jobs", "Steer a job", "Knowledge and state", "Fleet")
HELP = """Run LLM agents as durable background jobs, on Celery and Redis.

\b
Try it, with no key and no Redis:
  airwing run "How long do refunds take?" --ingest docs/
"""


class _PlainHelpCommand(TyperCommand):
    """Shows each argument as its metavar is written, without Typer's braces and type names."""

    def _arguments(self) -> list[tuple[str, str]]:
        return [(p.metavar or "", p.help or "") for p in self.params if isinstance(p, TyperArgument)]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = [p.get_help_record(ctx) for p in self.get_params(ctx) if not isinstance(p, TyperArgument)]
        for title, rows in (("Arguments", [row for row in self._arguments() if row[1]]), ("Options", options)):
            if any(rows):
                with formatter.section(title):
                    formatter.write_dl(list(filter(None, rows)))


class _RootGroup(TyperGroup):
    """The top-level command: lists the commands in sections, and turns errors into exit codes."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands under headings, as Typer's rich help does, but without the slow import of rich."""
        sections: dict[str, list[tuple[str, str]]] = {section: [] for section in SECTIONS}
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            section, summary = getattr(command, "rich_help_panel", None), (command.help or "").partition("\n")[0]
            sections[section if section in sections else FLEET].append((name.ljust(width), summary))
        for section, rows in sections.items():
            with formatter.section(section):
                formatter.write_dl(rows)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            for stream in (sys.stdout, sys.stderr):  # or Python would complain as it flushes them at exit
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            raise Exit(128 + signal.SIGPIPE) from None
        except Exception as error:
            _exit_with_message(error)


def _exit_with_message(error: Exception) -> NoReturn:
    from .. import records as r
    from ..records.secrets import redact

    codes: dict[type[Exception], int] = {
        r.ConfigError: 2,
        r.InvalidInput: 2,
        r.JobCancelled: 3,
        r.NotFound: 4,
        r.Conflict: 5,
        r.StoreUnavailable: 6,
        r.Forbidden: 7,
        r.QueueFull: 8,
        TimeoutError: TIMED_OUT,
        r.AirwingError: 1,
        OSError: 1,
    }
    for kind, code in codes.items():
        if isinstance(error, kind):
            with suppress(OSError):
                print(f"airwing: {safe(redact(str(error)))}", file=sys.stderr)
            raise Exit(code) from None
    raise error


def _typer(**options: Any) -> Typer:
    return Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, **options)


app = _typer(
    cls=_RootGroup,
    help=HELP,
    epilog="Settings come from AIRWING_* variables and from .env. `airwing COMMAND --help` tells more.",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def add(section: str, *commands: Command, for_tenants: bool = True) -> None:
    for command in map(with_tenant_option, commands) if for_tenants else commands:
        app.command(cls=_PlainHelpCommand, rich_help_panel=section)(command)


def _group(*commands: Command, for_tenants: bool = True, **renamed: Command) -> Typer:
    group = _typer()
    for name, command in (renamed | {command.__name__: command for command in commands}).items():
        group.command(name, cls=_PlainHelpCommand)(with_tenant_option(command) if for_tenants else command)
    return group


def add_group(section: str, name: str, summary: str, group: Typer) -> None:
    app.add_typer(group, name=name, help=summary, rich_help_panel=section)


add(RUN, running.run)
add(RUN, running.dev, running.worker, running.serve, for_tenants=False)
add(JOBS, jobs.submit, jobs.jobs, jobs.show, jobs.watch, jobs.result, replay.replay)
_groups = _group(groups.show, groups.wait, groups.cancel, set=groups.set_caps)
add_group(JOBS, "groups", "Batches of jobs under shared caps.", _groups)
_schedules = _group(
    *(schedules.show, schedules.pause, schedules.resume, schedules.delete),
    set=schedules.set_schedule,
    list=schedules.list_schedules,
)
add_group(JOBS, "schedules", "Jobs that repeat, by a cron expression.", _schedules)
add(STEER, steering.approve, steering.deny, steering.answer, steering.resolve)
add(STEER, steering.send, steering.cancel, jobs.retry)
add(DATA, knowledge.ingest, knowledge.search, knowledge.grep)
_collections = _group(
    *(knowledge.keys, knowledge.get, knowledge.metadata, knowledge.add, knowledge.remove),
    *(knowledge.language, knowledge.model, knowledge.delete),
    list=knowledge.list_collections,
)
add_group(DATA, "collections", "List, read, change and delete collections.", _collections)
_sessions = _group(
    *(sessions.events, sessions.todos, sessions.notes, sessions.files, sessions.read),
    *(download.download, sessions.fork, sessions.export, sessions.load, sessions.delete),
)
_sessions.command("import", cls=_PlainHelpCommand)(with_tenant_option(sessions.import_session))
_sessions.callback(invoke_without_command=True, no_args_is_help=False)(with_tenant_option(sessions.list_sessions))
add_group(DATA, "sessions", "List sessions, or read, fork, export, import or delete one.", _sessions)
_notebooks = _group(notebooks.recall, notebooks.save, notebooks.delete)
add_group(DATA, "notebooks", "The notes that sessions share.", _notebooks)
add(FLEET, fleet.workers, fleet.queues, for_tenants=False)
add(FLEET, fleet.updates, usage.usage)
add(FLEET, doctor.doctor, config.config, health.health, migrate.migrate, for_tenants=False)
_webhooks = _group(
    *(webhooks.show, webhooks.failed, webhooks.resend, webhooks.delete, webhooks.secret),
    list=webhooks.list_webhooks,
    for_tenants=False,
)
add_group(FLEET, "webhooks", "Endpoints, and the deliveries that gave up.", _webhooks)
_tenants = _group(tenants.show, tenants.erase, list=tenants.list_tenants, set=tenants.set_settings, for_tenants=False)
_keys = _group(create=tenants.create_key, list=tenants.list_keys, revoke=tenants.revoke_key, for_tenants=False)
_tenants.add_typer(_keys, name="keys", help="Make, list and revoke a tenant's keys for the HTTP API.")
add_group(FLEET, "tenants", "Customers on one fleet: their caps, keys and erasure.", _tenants)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"airwing {version('airwing')}")
        raise Exit


@app.callback()
def _before_any_command(  # pyright: ignore[reportUnusedFunction]
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    if os.path.exists(".env"):  # noqa: PTH110  # pathlib's raises in a folder that cannot be read
        _load_dotenv()


def _load_dotenv() -> None:
    """Load .env into the environment, where the providers look for their keys."""
    from dotenv import load_dotenv

    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except (ValueError, OSError) as error:
        from ..records import ConfigError

        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text; save it as UTF-8"
        raise ConfigError(f"Cannot read the file .env: {why}.") from None


def _exit_on_signal(number: int, _: object) -> NoReturn:
    """Unwind as on Ctrl-C, so that jobs are cancelled and children are stopped."""
    raise SystemExit(128 + number)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # a signal that nohup ignores stays ignored
            signal.signal(number, _exit_on_signal)
    app(prog_name="airwing")
