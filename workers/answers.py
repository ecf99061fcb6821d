"""What a reply without calls means: the job's output, a mistake to mend, or a failure."""

from __future__ import annotations

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..records import JobEnded, JobStatus, ModelReplied, bounds
from .agent import output_of
from .job import Job, failed

MAX_CORRECTIONS = 3
_LISTED_PROBLEMS = 10
_FENCE = re.compile(r"```[A-Za-z]*\n(.*?)```", re.DOTALL)


async def judge(job: Job, reply: ModelReplied) -> JobEnded | None:
    """None means that the model has been told what to mend."""
    if reply.stop == "refusal":
        return failed("refused", f"The model refused. {reply.content}".strip())
    if reply.stop == "length":
        return await _correct(job, "output_limit", "The reply was cut off at the output limit.", "Answer more briefly.")
    if not reply.content.strip():
        return await _correct(job, "empty_reply", "The reply was empty.", "Call a tool, or give your final answer.")
    if job.info.parent or not (output := output_of(job.agent)):
        return JobEnded(status=JobStatus.SUCCEEDED, output=reply.content)
    try:
        return JobEnded(status=JobStatus.SUCCEEDED, output=_validated(output[0], reply.content))
    except ValueError as error:
        problem = f"The reply does not fit the JSON Schema. {_describe(error)}"
        return await _correct(job, "invalid_output", problem, "Reply again, with the JSON alone.")


async def _correct(job: Job, reason: str, problem: str, advice: str) -> JobEnded | None:
    if job.state.strikes[reason] >= MAX_CORRECTIONS:
        return failed(reason, f"{problem} The model was asked {MAX_CORRECTIONS} times to mend that.")
    await job.tell(reason, f"{problem} {advice}")
    return None


def _validated(adapter: TypeAdapter[Any], text: str) -> Any:
    """Models like to put JSON in a code fence, or to say a few words around it."""
    start = min((at for at in (text.find("{"), text.find("[")) if at >= 0), default=0)
    candidates = [text, *_FENCE.findall(text)[-1:], text[start : max(text.rfind("}"), text.rfind("]")) + 1]]
    errors: list[ValidationError] = []
    for candidate in candidates:
        try:
            value = adapter.dump_python(adapter.validate_json(candidate), mode="json", by_alias=True, round_trip=True)
            return bounds.check_json("output", value, bounds.MAX_TEXT_BYTES)
        except ValidationError as error:
            errors.append(error)
    raise next((error for error in errors if error.errors()[0]["type"] != "json_invalid"), errors[0])


def _describe(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problems = error.errors(include_url=False)[:_LISTED_PROBLEMS]
    return " ".join(f"{'.'.join(map(str, p['loc']))[:200] or 'The whole'}: {p['msg'][:300]}." for p in problems)
