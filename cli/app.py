"""The command tree."""

import sys
from typing import Annotated

import typer

app = typer.Typer(name="airwing", add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Run LLM agents as durable background jobs."""


@app.command()
def worker(
    mode: Annotated[list[str] | None, typer.Option()] = None,
    concurrency: int | None = None,
    log_level: str = "info",
) -> None:
    """Serve jobs until stopped."""
    from ..config.settings import load_settings
    from ..workers.celery_app import run_worker

    raise typer.Exit(run_worker(load_settings(concurrency=concurrency), mode or (), log_level))


def main() -> None:
    from dotenv import load_dotenv

    from ..records import AirwingError

    load_dotenv(".env", encoding="utf-8-sig")
    try:
        app(prog_name="airwing")
    except AirwingError as error:
        sys.exit(f"airwing: {error}")
