"""The commands that run things: `run`, `dev`, `worker` and `serve`."""

import time
from contextlib import ExitStack, suppress
from typing import Annotated

from typer import Exit, Option

from ..connection import read_settings
from ..output.terminal import fields, note, warn
from .options import JobFlags, Json, LimitFlags, LogLevel, Prompt, expand_flags, text_of

DEFAULT_PORT = 8484

Port = Annotated[int, Option(metavar="N", min=0, max=65_535, help="The port to listen on. 0 takes a free one.")]


@expand_flags
def run(
    prompt: Prompt,
    flags: JobFlags,
    limits: LimitFlags,
    ingest: Annotated[
        list[str] | None, Option("--ingest", "-i", metavar="PATH", help="Answer from this file or folder. Repeatable.")
    ] = None,
    model: Annotated[str | None, Option(metavar="PROVIDER:NAME", help="In place of AIRWING_MODEL.")] = None,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Show the worker's log too.")] = False,
    as_json: Json = False,
) -> None:
    """Run one job and print its answer. Needs no set-up.

    The steps go to stderr, and the answer alone to stdout. A live worker that serves the agent and the mode takes the
    job; where there is none, one is started for this job alone. Ctrl-C cancels the job.
    """
    from .one_job import run_job

    prompt, options = text_of(prompt, "prompt"), flags.options(limits)
    run_job(prompt, options, ingest or [], model, verbose=verbose, as_json=as_json)


def dev(
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65_535, help=f"The console's. By default {DEFAULT_PORT}, if free.")
    ] = None,
    log_level: LogLevel = "info",
) -> None:
    """Run Redis, a worker for every mode and the console.

    Other commands, and Client() in Python, find them from this folder with no settings.
    """
    from ...config.dev import announce_dev, database_url, running_dev
    from ...records import Conflict
    from ...stores.bundle import open_database
    from ..devstack.stack import console_server, dev_worker, is_free, redis_for

    settings = read_settings()
    if running_dev(settings.data_dir):
        raise Conflict("`airwing dev` is running in this folder already. Use that one, or stop it first.")
    with ExitStack() as stack:
        url = stack.enter_context(redis_for(settings, start_archive=True))
        database = open_database(read_settings())
        stack.enter_context(announce_dev(settings.data_dir, url, database_url(read_settings())))
        worker = stack.enter_context(dev_worker(settings, url, log_level))

        from ...client import Client
        from ...stores.redis.address import parse_address
        from ..output.narration import OFFLINE

        with suppress(KeyboardInterrupt):
            port = port if port is not None else DEFAULT_PORT if is_free(DEFAULT_PORT) else 0
            console_address = stack.enter_context(console_server(settings, url, port))
            info = worker.ready(Client(url))
            where = str(parse_address(url)) if settings.redis_url else f"private, in {settings.data_dir}"
            fields(
                [
                    ("Redis", where),
                    ("Archive", database and database.address),
                    ("Model", settings.model or "offline"),
                    ("Modes", ", ".join(info.modes)),
                    ("Agents", ", ".join(info.agents)),
                    ("Console", (console_address(), "bold cyan")),
                ]
            )
            if not settings.model:
                warn(OFFLINE)
            note(("Ready.", "bold green"), ' In another terminal, try: airwing run "Hello". Ctrl-C stops it all.')
            while True:
                worker.check()
                time.sleep(0.2)
        note(("\nStopping.", "dim"))


def worker(
    mode: Annotated[
        list[str] | None,
        Option("--mode", "-m", metavar="NAME", help="A mode to serve. Repeatable. By default, AIRWING_MODE."),
    ] = None,
    concurrency: Annotated[
        int | None, Option(metavar="N", min=1, max=10_000, help="Jobs at a time. By default, AIRWING_CONCURRENCY.")
    ] = None,
    log_level: LogLevel = "info",
    own_queue: Annotated[str | None, Option(hidden=True)] = None,
) -> None:
    """Serve jobs until stopped.

    On SIGTERM or Ctrl-C the worker takes no more jobs, and hands those that it has to other workers.
    """
    from ...config.modes import split_list
    from ...workers.celery.app import run_worker
    from ...workers.inprocess import with_short_retries

    settings = read_settings(concurrency=concurrency)
    modes = split_list(",".join(mode or []))
    raise Exit(run_worker(with_short_retries(settings) if own_queue else settings, modes, log_level, own_queue))


def serve(
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Port = DEFAULT_PORT,
) -> None:
    """Serve the HTTP API and the console."""
    from ...web.server import serve

    serve(host, port)
