"""`airwing sessions`: the list of sessions, and what a session holds."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Context, Option

from ..connection import connect
from ..output.terminal import STATUS_STYLES, Part, brief, listing, note, to_json, when, write, write_json
from .json_files import messages_in, read_values
from .notebooks import list_notes
from .options import Encoding, Json
from .paging import DEFAULT_LIMIT, Limit, list_newest

if TYPE_CHECKING:
    from ...context import FileInfo
    from ...records import Event, SessionInfo

_COMMON = ("type", "id", "job_id", "time")
_FIELD_CHARS = 60

Name = Annotated[str, Argument(metavar="SESSION", help="The session's name. For a job that named none, the job's id.")]
File = Annotated[Path, Argument(metavar="FILE", help="- is standard input.")]


def list_sessions(context: Context, limit: Limit = DEFAULT_LIMIT, as_json: Json = False) -> None:
    """Runs before each of the commands below, and lists the sessions where none is named."""
    if not context.invoked_subcommand:
        with connect() as client:
            list_newest(client.sessions, limit, as_json, "No sessions.", _session_row)
    elif as_json or limit != DEFAULT_LIMIT or context.params["tenant"] is not None:
        raise BadParameter(f"Put the options after `{context.invoked_subcommand}`.")


def _session_row(session: "SessionInfo") -> dict[str, Part]:
    ended = not session.status or session.status.ended
    status = "busy" if session.busy and ended else session.status or ("forked" if session.forked else "imported")
    return {
        "session": session.id,
        "status": (status, STATUS_STYLES.get(status, "")),
        "agent": session.agent or "",
        "jobs": f"{session.jobs:,}",
        "events": f"{session.events:,}",
        "used": when(session.used_at)[5:-3],
        "prompt": session.title or "",
    }


def events(
    name: Name,
    after: Annotated[str | None, Option(metavar="EVENT", help="Start after the event with this id.")] = None,
    as_json: Json = False,
) -> None:
    """Print the log of all the session's jobs, with the events' ids."""
    with connect(session=name) as client:
        log = client.session(name).events(after)

    def row(event: "Event") -> dict[str, str]:
        own = {key: value for key, value in event.to_dict().items() if value and key not in _COMMON}
        details = " ".join(f"{key}={brief(to_json(value), _FIELD_CHARS)}" for key, value in own.items())
        return {"event": event.id, "time": when(event.time)[-8:], "type": event.type, "details": details}

    listing(log, as_json, "No events.", row)


def todos(name: Name, as_json: Json = False) -> None:
    """Print the agent's plan."""
    with connect(session=name) as client:
        items = client.session(name).todos()
    listing(items, as_json, "No todos.", lambda todo: {"done": "[x]" if todo["done"] else "[ ]", "todo": todo["item"]})


def notes(name: Name, as_json: Json = False) -> None:
    """Print the agent's notes, most important first."""
    with connect(session=name) as client:
        list_notes(client.session(name).notes(), as_json)


def files(name: Name, as_json: Json = False) -> None:
    """List the files in the workspace."""
    with connect(session=name) as client:
        found = client.session(name).files()

    def row(file: "FileInfo") -> dict[str, str]:
        return {"bytes": f"{file.size:,}", "version": str(file.version), "path": file.path, "type": file.media_type}

    listing(found, as_json, "No files.", row)


def read(
    name: Name,
    path: Annotated[str, Argument(metavar="PATH", help="A path in the workspace.")],
    version: Annotated[int | None, Option(metavar="N", help="By default, the latest.")] = None,
    as_json: Json = False,
) -> None:
    """Print the text of a file in the workspace. `download` gives its bytes."""
    with connect(session=name) as client:
        text = client.session(name).read_file(path, version)
    return write_json({"path": path, "text": text}) if as_json else write(text, end_line=False)


def fork(
    name: Name,
    at: Annotated[str | None, Option(metavar="EVENT", help="The last event to keep. By default, all.")] = None,
    new_name: Annotated[str | None, Option("--name", metavar="NAME", help="The new session's.")] = None,
    idempotency_key: Annotated[str | None, Option(metavar="KEY", help="A repeat gives the same fork.")] = None,
    as_json: Json = False,
) -> None:
    """Start a new session from this one, and print its name."""
    with connect(session=name) as client:
        made = client.session(name).fork(at, new_name, idempotency_key=idempotency_key)
    return write_json({"session": made.id}) if as_json else write(made.id)


def export(name: Name, as_json: Annotated[bool, Option("--json", help="It is JSON either way.")] = True) -> None:
    """Print all that the session holds, as JSON."""
    with connect(session=name) as client:
        write_json(client.session(name).export())


def load(
    name: Annotated[str, Argument(metavar="SESSION", help="The new session's name.")],
    file: File,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Start a session from a chat history in OpenAI's format: a JSON list, {"messages": [...]} or JSON Lines."""
    messages = messages_in(read_values(file, encoding))
    with connect(create=True) as client:
        client.session(name).load(messages)
    return write_json({"session": name}) if as_json else write(name)


def import_session(
    file: File,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="By default, the exported session's.")] = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Restore what `export` printed as a new session, and print its name."""
    values = read_values(file, encoding)
    with connect(create=True) as client:
        made = client.import_session(values[0] if len(values) == 1 else {}, name)
    return write_json({"session": made.id}) if as_json else write(made.id)


def delete(name: Name) -> None:
    """Delete the session, with its jobs, files and notes."""
    from ...stores.protocols.refusals import refusal

    with connect(session=name) as client:
        if not client.session(name).delete():
            raise refusal("no_session", name)
    note("Deleted.")
