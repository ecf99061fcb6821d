"""The fleet's metrics, in Prometheus's text format. They come from the store, so any one server has them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from ..client import AsyncClient
from ..client.client import backend_of
from ..records import JobStatus, QueueInfo, WorkerInfo
from ..records.metrics import BUCKET_SECONDS, agent_shares
from ..records.webhooks import WebhookInfo
from ..stores.tenants.stores import keeps_tenants

# By the kind of count: the metric's name, its help, its labels, and the counts that make one unit.
_COUNTERS: dict[str, tuple[str, str, list[str], float]] = {
    "jobs": ("airwing_jobs", "Jobs that have ended.", ["status"], 1),
    "takeovers": ("airwing_takeovers", "Leases that ran out.", [], 1),
    "tokens": ("airwing_tokens", "Tokens. Cached ones are also counted as input.", ["kind", "model"], 1),
    "nanodollars": ("airwing_cost_dollars", "Spent on models with a known price.", ["model"], 1e9),
    "model_faults": ("airwing_model_faults", "Model calls that gave no reply.", ["kind", "model"], 1),
    "tool_calls": ("airwing_tool_calls", "Tool calls that ran.", ["outcome", "tool"], 1),
}
_BY_AGENT = ("tokens", "nanodollars")
_HISTOGRAMS = {
    "step": ("A model's reply and its calls, without waits.", "mode"),
    "model": ("A model call.", "model"),
    "tool": ("A tool call.", "tool"),
}
_INITIAL_COUNTS = {"takeovers": 0} | {f"jobs:{status}": 0 for status in JobStatus if status.ended}


@dataclass
class _Snapshot(Collector):
    """A collector of metrics that have been read already."""

    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


async def render(client: AsyncClient) -> tuple[bytes, str]:
    """The body and its content type."""
    counts = _INITIAL_COUNTS | await backend_of(client).stores.sessions.counts()
    gauges = _gauges(backend_of(client).settings.all_modes(), await client.queues(), await client.workers())
    metrics = [*gauges, *_counters(counts), *_histograms(counts)]
    if keeps_tenants(backend_of(client).stores.sessions) and (webhooks := await client.webhooks()):
        metrics += _webhook_metrics(webhooks)
    return generate_latest(_Snapshot(metrics)), CONTENT_TYPE_PLAIN_0_0_4


def _gauges(configured: Iterable[str], queues: Sequence[QueueInfo], workers: Sequence[WorkerInfo]) -> Iterator[Metric]:
    modes = sorted(
        {*configured} | {queue.mode for queue in queues} | {mode for worker in workers for mode in worker.modes}
    )
    busy = {mode: sum(worker.running for worker in workers if mode in worker.modes) for mode in modes}
    per_mode: list[tuple[str, str, Mapping[str, float]]] = [
        ("queue_depth", "Jobs that wait for a worker.", {q.mode: q.depth for q in queues}),
        ("queue_age_seconds", "How long the oldest has been ready.", {q.mode: q.oldest_seconds for q in queues}),
        ("workers", "Live workers that serve the mode.", {m: sum(m in w.modes for w in workers) for m in modes}),
        ("busy_slots", "Slots in use on the workers that serve the mode.", busy),
    ]
    for name, help_text, values in per_mode:
        gauge = GaugeMetricFamily(f"airwing_{name}", help_text, labels=["mode"])
        for mode in modes:
            gauge.add_metric([mode], values.get(mode, 0))
        yield gauge
    yield GaugeMetricFamily("airwing_slots", "The live workers' slots.", sum(w.concurrency for w in workers))
    yield GaugeMetricFamily("airwing_jobs_running", "Jobs that hold a slot.", sum(w.running for w in workers))


def _webhook_metrics(webhooks: Sequence[WebhookInfo]) -> list[Metric]:
    pending = GaugeMetricFamily("airwing_webhook_pending", "Deliveries that are still to be sent.", labels=["webhook"])
    age = GaugeMetricFamily("airwing_webhook_age_seconds", "How long the oldest change has waited.", labels=["webhook"])
    failed = GaugeMetricFamily("airwing_webhook_failed", "Deliveries that have given up.", labels=["webhook"])
    attempts = CounterMetricFamily("airwing_webhook_attempts", "Requests sent.", labels=["outcome", "webhook"])
    now = datetime.now(UTC)
    for webhook in webhooks:
        pending.add_metric([webhook.name], webhook.pending)
        age.add_metric([webhook.name], max(0, (now - (webhook.oldest_pending_at or now)).total_seconds()))
        failed.add_metric([webhook.name], webhook.failed)
        attempts.add_metric(["ok", webhook.name], webhook.delivered)
        attempts.add_metric(["error", webhook.name], webhook.errors)
    return [pending, age, failed, attempts]


def _counters(counts: Mapping[str, int]) -> Iterator[Metric]:
    shares = agent_shares(counts)
    for kind, (name, help_text, labels, unit) in _COUNTERS.items():
        counter = CounterMetricFamily(name, help_text, labels=[*labels, "agent"] if kind in _BY_AGENT else labels)
        for key in sorted(key for key in counts if key.partition(":")[0] == kind):
            values, by_agent = key.split(":", len(labels))[1:], shares.get(key, {})
            for agent, share in sorted(by_agent.items()):
                counter.add_metric([*values, agent], share / unit)
            # What no agent has a share of keeps its series from before there was that label.
            if (rest := counts[key] - sum(by_agent.values())) or not by_agent:
                counter.add_metric(values, rest / unit)
        yield counter


def _histograms(counts: Mapping[str, int]) -> Iterator[Metric]:
    edges = [*(str(float(seconds)) for seconds in BUCKET_SECONDS), "+Inf"]
    for kind, (help_text, label) in _HISTOGRAMS.items():
        series = defaultdict[str, dict[str, int]](dict)
        for key in sorted(key for key in counts if key.partition(":")[0] == kind):
            _, bucket, value = key.split(":", 2)
            series[value][bucket] = counts[key]
        histogram = HistogramMetricFamily(f"airwing_{kind}_seconds", help_text, labels=[label])
        for value, buckets in series.items():
            totals = accumulate(buckets.get(str(number), 0) for number in range(len(edges)))
            histogram.add_metric([value], list(zip(edges, totals, strict=True)), buckets.get("sum", 0) / 1e6)
        yield histogram
