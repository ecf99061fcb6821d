"""`airwing doctor`: what would stop jobs, or lose them, and how to fix it. It changes no data."""

from collections import Counter
from dataclasses import asdict, replace
from typing import Annotated

from typer import BadParameter, Exit, Option

from ..output.terminal import count, say, write_json
from .options import Json

_STYLES = {"ok": "green", "unknown": "dim", "warn": "yellow", "fail": "red"}


def doctor(
    mode: Annotated[
        list[str] | None,
        Option("--mode", "-m", metavar="NAME", help="A mode to check. Repeatable. By default, AIRWING_MODE."),
    ] = None,
    no_request: Annotated[bool, Option("--no-request", help="Do not send each model one tiny request.")] = False,
    strict: Annotated[bool, Option("--strict", help="Let a warning fail the check too.")] = False,
    as_json: Json = False,
    models: Annotated[
        bool, Option("--models", help="Check only the models, each with a real tool call. Needs no Redis.")
    ] = False,
) -> None:
    """Check the settings, Redis, the stores, the queues, the data folder, the agents, their tools and the models.

    Exits with 1 if a check fails. Run it with a worker's environment.
    """
    from ...config.modes import split_list
    from ...records.secrets import redact
    from ..checks import check_all
    from ..checks.finding import Finding

    if models and no_request:
        raise BadParameter("--models sends requests, so it cannot go with --no-request.")
    findings: list[Finding] = []
    for finding in check_all(split_list(",".join(mode or [])), not no_request, only_models=models):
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
