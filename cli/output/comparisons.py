"""Prints replays beside their originals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rich.table import Table

from ...records import Usage
from ...records.replays import ComparedCall, ComparedJob, Comparison
from .narration import arguments_of
from .terminal import Part, Row, brief, console, count, dollars, listing, say, status_of, styled, to_json, write_json

OUTPUT_CHARS = 600
LISTED_CALLS = 12


@dataclass(frozen=True)
class ScoredPair:
    """A comparison and the verdict on it. It passed if it has no `problem`."""

    comparison: Comparison
    score: float | None
    problem: str | None

    def to_dict(self) -> dict[str, Any]:
        return self.comparison.to_dict() | {"score": self.score, "passed": not self.problem, "problem": self.problem}


@dataclass(frozen=True)
class Report:
    """One run of `airwing replay`."""

    group: str
    max_cost: float | None
    pairs: Sequence[ScoredPair]
    timed_out: bool


def print_report(report: Report, as_json: bool) -> None:
    """Each pair that differs or failed in full, then a line for every pair, and the totals."""
    pairs, failed = [each.comparison for each in report.pairs], sum(bool(each.problem) for each in report.pairs)
    if as_json:
        counts = {"passed": len(pairs) - failed, "failed": failed, "timed_out": report.timed_out}
        return write_json({"group": report.group, "max_cost": report.max_cost, **counts, "pairs": report.pairs})
    for each in report.pairs:
        pair = each.comparison
        if each.problem or not (pair.same_outcome and pair.same_output and pair.same_calls):
            _print_pair(each)
    listing(report.pairs, False, "", _row)
    old = sum((pair.original.usage for pair in pairs), Usage())
    new = sum((_like_for_like(pair).usage for pair in pairs), Usage())
    reused = sum((pair.reused_usage for pair in pairs), Usage())
    say()
    say(f"Tokens {old.total_tokens:,} → {new.total_tokens:,}. Cost {_cost(old)} → {_cost(new)}.")
    if reused.total_tokens:
        spent = f"{reused.total_tokens:,} tokens (cost {_cost(reused)}) for sub-agents' recorded answers"
        say((f"The replays' figures include {spent}, which were not spent again.", "dim"))
    changed = sum(not pair.same_output for pair in pairs)
    verdict = f"{len(pairs) - failed:,} passed, {failed:,} failed.", "bold red" if failed else "bold green"
    return say(f"{count(len(pairs), 'replay')}, {changed:,} with another output: ", verdict)


def _like_for_like(pair: Comparison) -> ComparedJob:
    """The replay as if its recorded sub-agents had run. Without them, an unchanged agent would seem cheaper."""
    return replace(pair.replay, usage=pair.replay.usage + pair.reused_usage)


def _print_pair(scored: ScoredPair) -> None:
    pair = scored.comparison
    sides = pair.original, pair.replay
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(style="dim", no_wrap=True)
    for name, side in zip(("original", "replay"), sides, strict=True):
        table.add_column(styled(f"{name} {side.id}"), overflow="fold", max_width=60)
    table.add_row("agent", *(styled(f"{side.agent} · {side.model or 'no model'}") for side in sides))
    table.add_row("outcome", *(styled(status_of(side)[0]) for side in sides))
    table.add_row("calls", *(styled(*_calls(side)) for side in sides))
    table.add_row("output", *(styled(_output(side)) for side in sides))
    say((brief(pair.prompt, 100), "bold"))
    console().print(table, soft_wrap=False)
    if scored.problem:
        say((scored.problem, "red"))
    say()


def _output(job: ComparedJob) -> str:
    text = job.error or "" if job.output is None else job.output
    return brief(text if isinstance(text, str) else to_json(text), OUTPUT_CHARS)


def _calls(job: ComparedJob) -> list[Part]:
    def line(call: ComparedCall) -> list[Part]:
        name = call.name if call.job_id == job.id else f"↳ {call.name}"
        handling = f" [{call.handling}]" if call.handling else "", "yellow" if call.handling == "refused" else "dim"
        return ["\n", (brief(name, 66), "cyan"), f" {brief(arguments_of(call.arguments), 80)}".rstrip(), handling]

    more = [f"\nand {len(job.calls) - LISTED_CALLS:,} more"] if len(job.calls) > LISTED_CALLS else []
    return [*(part for call in job.calls[:LISTED_CALLS] for part in line(call)), *more][1:]


def _cost(usage: Usage) -> str:
    return "unknown" if usage.unpriced else dollars(usage.cost) or "$0"


def _row(scored: ScoredPair) -> Row:
    pair = scored.comparison

    def change(show: Callable[[ComparedJob], str]) -> str:
        old, new = show(pair.original), show(_like_for_like(pair))
        return old if old == new else f"{old} → {new}"

    refused = sum(call.handling == "refused" for call in pair.replay.calls)
    calls = change(lambda job: str(sum(call.job_id == job.id for call in job.calls)))
    calls += "" if pair.same_calls else ", changed"
    return {
        "replay": pair.replay.id,
        "result": ("fail", "red") if scored.problem else ("pass", "green"),
        "score": None if scored.score is None else f"{scored.score:.3g}",
        "outcome": change(lambda job: job.status),
        "output": ("same", "dim") if pair.same_output else ("changed", "yellow"),
        "calls": f"{calls}, {refused} refused" if refused else calls,
        "steps": change(lambda job: str(job.steps)),
        "tokens": change(lambda job: f"{job.usage.total_tokens:,}"),
        "cost": change(lambda job: _cost(job.usage)),
        "prompt": brief(pair.prompt, 60),
    }
