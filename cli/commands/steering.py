"""The commands that steer a job: decisions, messages and cancels."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from ..connection import connect
from ..output.terminal import note, user_name
from .fields import fields_option, parse_fields
from .options import JobId, Text, text_of

if TYPE_CHECKING:
    from ...client import Client, Job

LISTED_CALLS = 20

Call = Annotated[str | None, Argument(metavar="[CALL]", help="The call's id. Needed only where several wait.")]
By = Annotated[str | None, Option(metavar="NAME", help="Who decides, for the log. By default, your user name.")]


def cancel(job_ids: Annotated[list[str], Argument(metavar="JOB...", help="The jobs' ids.")]) -> None:
    """End jobs now, with their children."""
    with connect() as client:
        for job in map(client.job, job_ids):
            note(f"Cancelled job {job.id}." if job.cancel() else f"Job {job.id} had ended: {job.info().status}.")


def send(
    job_id: JobId,
    text: Text,
    idempotency_key: Annotated[str | None, Option(metavar="KEY", help="The same key sends it only once.")] = None,
) -> None:
    """Steer a job: its model reads the text before its next step."""
    text = text_of(text, "message")
    with connect() as client:
        client.job(job_id).send(text, idempotency_key=idempotency_key)
    note("Sent.")


def approve(
    job_id: JobId,
    call: Call = None,
    changes: Annotated[list[str] | None, fields_option("--set", "Run it with this argument changed.")] = None,
    arguments: Annotated[str | None, Option(metavar="JSON", help="Run it with these arguments, and no others.")] = None,
    by: By = None,
) -> None:
    """Let a waiting call run, as it is or with other arguments."""
    from ...records import CallWaiting
    from ..output.narration import call_parts

    edited, changed = None if arguments is None else _object(arguments), parse_fields(changes, "--set")
    with connect() as client:
        job, call = _find_call(client, job_id, call)
        waiting = next((pending for pending in job.info().pending if pending.id == call), None)
        if changed is not None and edited is None:  # from the log, so that a repeat makes the same edit
            waits = (e for e in job.events(follow=False) if isinstance(e, CallWaiting) and e.call_id == call)
            edited = next((wait.arguments for wait in waits), dict[str, Any]())
        edited = None if edited is None else edited | (changed or {})
        job.approve(call, by or user_name(), arguments=edited)
    shown = waiting and call_parts(waiting.name, waiting.arguments if edited is None else edited)
    note("Approved ", *(shown or ["already."]))


def _object(text: str) -> dict[str, Any]:
    if not text.lstrip().startswith("{"):
        raise BadParameter("""--arguments takes a JSON object, such as '{"cents": 100}'. To change one, use --set.""")
    return parse_fields([text], "--arguments") or {}


def deny(
    job_id: JobId,
    call: Call = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why. The model is told.", show_default=False)] = "",
    by: By = None,
) -> None:
    """Refuse a waiting call, or decline a question."""
    from ...client.calls import describe

    with connect() as client:
        job, call = _find_call(client, job_id, call)
        earlier = job.deny(call, reason, by or user_name())
    note(f"{describe(earlier)} The model is told that reason, and not yours." if earlier else "Denied.")


def answer(
    job_id: JobId,
    words: Annotated[
        list[str], Argument(metavar="[CALL] TEXT", help="The call's id where several wait, and the answer or -.")
    ],
    by: By = None,
) -> None:
    """Answer a job's question."""
    if len(words) > 2:
        raise BadParameter("Put the answer in quotes.")
    text = text_of(words[-1], "answer")
    with connect() as client:
        job, call = _find_call(client, job_id, words[0] if len(words) == 2 else None)
        job.answer(call, text, by or user_name())
    note("Answered.")


def resolve(
    job_id: JobId,
    words: Annotated[
        list[str], Argument(metavar="[CALL] RESULT", help="The call's id where several wait, and its result or -.")
    ],
    error: Annotated[bool, Option("--error", help="Tell the model that the call failed.")] = False,
) -> None:
    """Give the result of a call that waits for a callback."""
    from ...records import Conflict, InvalidInput
    from ..output.narration import open_callbacks

    if len(words) > 2:
        raise BadParameter("Put the result in quotes.")
    result = text_of(words[-1], "result")
    with connect() as client:
        job = client.job(job_id)
        if len(words) == 1:
            if not (waits := open_callbacks(job.events(follow=False))):
                raise Conflict(f"Job {job.id} ({job.info().status}) has no call that waits for a callback.")
            if len(waits) > 1:
                names = ", ".join(f"{wait.call_id} ({wait.name})" for wait in waits)
                raise InvalidInput(f"{len(waits)} calls wait. Name one after the job's id: {names}.")
            if result == waits[0].call_id:
                raise BadParameter("Give the result after the call's id.")
            words = [waits[0].call_id]
        job.resolve(words[0], result, error)
    note("Resolved.")


def _find_call(client: "Client", job_id: str, call_id: str | None) -> tuple["Job", str]:
    """The job and the call to decide. Without `call_id`, the only call that waits in the job or below it."""
    from ...records import Conflict, InvalidInput
    from ..output.narration import how_to_decide

    call_id = call_id or None
    info = (job := client.job(job_id)).info()
    calls = [call for call in (*info.pending, *info.children_pending) if call_id in (None, call.id)]
    below = any(call.job_id != job.id for call in calls)
    if call_id and not below:
        return job, call_id
    if not calls:
        raise Conflict(f"Job {job.id} ({info.status}) has nothing that waits for a person.")
    # A named call is never passed down. Siblings' calls can have one id, so a repeat could decide a second call.
    if len(calls) == 1 and not call_id:
        return client.job(calls[0].job_id), calls[0].id
    if not below:
        names = ", ".join(f"{call.id} ({call.name})" for call in calls)
        raise InvalidInput(f"{len(calls)} calls wait. Name one after the job's id: {names}.")
    problem = f"Call {call_id} is a sub-agent's." if call_id else f"{len(calls)} calls wait."
    lines = [f"  {call.name}: {' or '.join(how_to_decide(call.job_id, call))}" for call in calls[:LISTED_CALLS]]
    more = [f"  and {len(calls) - LISTED_CALLS:,} more"] if len(calls) > LISTED_CALLS else []
    raise InvalidInput("\n".join([f"{problem} Name the job that made the call:", *lines, *more]))
