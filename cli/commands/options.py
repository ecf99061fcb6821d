"""The arguments and options that several commands share."""

import functools
import inspect
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from typer import Argument, Option

from .fields import fields_option, parse_fields

if TYPE_CHECKING:
    from ...records import Limits
    from ...stores.queue.submission import SubmitOptions

TIMED_OUT = 124
"""The exit code when `--timeout` passes."""

Json = Annotated[bool, Option("--json", help="Print JSON.")]
JobId = Annotated[str, Argument(metavar="JOB", help="The job's id.")]
Prompt = Annotated[str, Argument(metavar="PROMPT", help="What to ask, or - to read it from stdin.")]
Key = Annotated[str, Argument(metavar="KEY")]
Text = Annotated[str, Argument(metavar="TEXT", help="Or - to read it from stdin.")]
Wait = Annotated[bool, Option("--wait", help="Show the steps, and print the answer.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The text files' encoding, such as cp1252. By default it is detected.")
]
Timeout = Annotated[float | None, Option(metavar="SECONDS", min=0, help="Stop waiting after this long.")]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], Option(case_sensitive=False, help="What to log.")]


def _option(help: str, *names: str, metavar: str = "NAME") -> Any:
    return Option(*names, metavar=metavar, help=help)


@dataclass
class LimitFlags:
    """The options that set a job's limits."""

    max_steps: Annotated[int | None, _option("Fail the job past this many steps.", metavar="N")] = None
    max_tokens: Annotated[int | None, _option("Or past this many tokens.", metavar="N")] = None
    max_cost: Annotated[float | None, _option("Or past this cost.", metavar="DOLLARS")] = None
    max_seconds: Annotated[float | None, _option("Or past this time, waiting excluded.", metavar="SECONDS")] = None

    def limits(self) -> "Limits | None":
        from ...records import Limits

        given = {name: value for name, value in asdict(self).items() if value is not None}
        return Limits(**given) if given else None


@dataclass
class SharedJobFlags:
    """The options that a job and a schedule share."""

    agent: Annotated[str | None, _option("The agent. By default, assistant.", "--agent", "-a")] = None
    mode: Annotated[str | None, _option("pilot, copilot, navigator or one of your own.", "--mode", "-m")] = None
    session: Annotated[str | None, _option("Start this session, or go on with it.", "--session", "-s")] = None
    knowledge: Annotated[list[str] | None, _option("A collection to search. Repeatable.", "--knowledge", "-k")] = None
    knowledge_filter: Annotated[
        list[str] | None, fields_option("--knowledge-filter", "The job sees only documents with this metadata.")
    ] = None
    file: Annotated[
        list[str] | None, _option("A file of any type. Repeatable.", "--file", "-f", metavar="[NAME=]PATH")
    ] = None
    encoding: Encoding = None
    notebook: Annotated[str | None, _option("Share notes with other sessions.")] = None
    group: Annotated[str | None, _option("Share this group's caps.")] = None
    metadata: Annotated[str | None, _option("An object that tools and updates get.", metavar="JSON")] = None
    priority: Annotated[Literal["high", "normal", "low"] | None, Option(help="By default, normal.")] = None
    if_busy: Annotated[
        Literal["queue", "reject", "interrupt"] | None, Option(help="If the session has a job. By default, queue.")
    ] = None
    delay: Annotated[float | None, _option("Start no sooner than this.", metavar="SECONDS")] = None
    retention: Annotated[float | None, _option("Keep the idle session this long.", metavar="SECONDS")] = None

    def options(self, limits: LimitFlags) -> "SubmitOptions":
        given = asdict(self) | {"metadata": _metadata(self.metadata), "limits": limits.limits()}
        given |= {"file": None, "files": _files(self.file or []), "knowledge": self.knowledge or None}
        given["knowledge_filter"] = parse_fields(self.knowledge_filter, "--knowledge-filter")
        return cast("SubmitOptions", {name: value for name, value in given.items() if value is not None})


@dataclass
class JobFlags(SharedJobFlags):
    """The options that `run` and `submit` pass on to the job."""

    idempotency_key: Annotated[str | None, _option("The same key gives the same job.", metavar="KEY")] = None
    start_at: Annotated[str | None, _option("Like --delay, as in 2026-03-01T09:30+01:00.", metavar="TIME")] = None


def expand_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option of its own."""
    parameters = inspect.signature(command).parameters.values()
    bundles = {p.name: p.annotation for p in parameters if is_dataclass(p.annotation)}
    members = {name: inspect.signature(cast("Any", kind)).parameters for name, kind in bundles.items()}
    flat = [p for p in parameters if p.name not in bundles] + [p for each in members.values() for p in each.values()]

    @functools.wraps(command)
    def call(**given: Any) -> None:
        for name, kind in bundles.items():
            given[name] = cast("Any", kind)(**{member: given.pop(member) for member in members[name]})
        command(**given)

    cast("Any", call).__signature__ = inspect.Signature(flat)
    call.__annotations__ = {p.name: p.annotation for p in flat}
    return call


def text_of(argument: str, what: str) -> str:
    """The argument itself, or stdin where it is `-`."""
    from ...records import InvalidInput, bounds

    if argument != "-":
        return bounds.check_text(what, argument)
    if sys.stdin.isatty():
        print(f"Type the {what}, then press Ctrl-D.", file=sys.stderr)
    data = sys.stdin.buffer.read(bounds.MAX_TEXT_BYTES + 1)
    if len(data) > bounds.MAX_TEXT_BYTES:
        raise InvalidInput(f"The {what} is over the limit of {bounds.MAX_TEXT_BYTES:,} bytes.")
    try:
        return bounds.check_text(what, data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidInput(f"The {what} on stdin is not UTF-8 text. Convert it, or pass it with --file.") from None


def _metadata(text: str | None) -> object:
    from ...records import InvalidInput

    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"""--metadata is not JSON ({error}). Write an object, such as '{{"user": 42}}'."""
        ) from None


def _files(arguments: list[str]) -> dict[str, Path] | None:
    from ...records import InvalidInput

    files: dict[str, Path] = {}
    for argument in arguments:
        name, _, path = argument.partition("=")
        if not path or os.path.exists(argument):  # noqa: PTH110 (Path.exists raises for a name that is too long)
            name, path = Path(argument).name, argument
        if not Path(path).exists() or Path(path).is_dir():
            raise InvalidInput(f"There is no file {path!r}. --file takes a file; a folder can be ingested.")
        if name in files:
            raise InvalidInput(f"Two files are named {name!r}. Rename one with --file NAME={path}.")
        files[name] = Path(path)
    return files or None
