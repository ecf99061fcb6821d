"""Metrics, spans and logs, from real workers."""

import json
import signal

import pytest
from opentelemetry import trace
from prometheus_client.parser import text_string_to_metric_families

from airwing.client import AsyncClient, JobFailed, Limits
from airwing.web.metrics import render
from support.agents import call, script
from support.collector import span_collector

TRACE_ID, SPAN_ID = 0xABC, 0xDEF


@pytest.fixture
def collector():
    with span_collector() as server:
        yield server


def run_two_jobs(fleet, **env):
    worker = fleet.start(**env)
    submitter = trace.SpanContext(TRACE_ID, SPAN_ID, is_remote=False, trace_flags=trace.TraceFlags(1))
    with trace.use_span(trace.NonRecordingSpan(submitter)):
        job = fleet.client.submit(script([call("effect", label="private"), call("made_up")], "Done."), agent="actor")
    job.result(60)
    with pytest.raises(JobFailed):
        fleet.client.submit(script(call("get_todo")), agent="actor", limits=Limits(max_steps=1)).result(60)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    return job, worker


async def test_metrics_count_the_fleets_work_and_logs_name_the_job(fleet, redis_server, namespace):
    job, worker = run_two_jobs(fleet, AIRWING_LOG_FORMAT="json")
    fleet.client.submit("Nobody serves this.", mode="pilot")
    body, _ = await render(AsyncClient(redis_server.url, namespace=namespace))
    samples = [sample for family in text_string_to_metric_families(body.decode()) for sample in family.samples]
    found = {(sample.name.removeprefix("airwing_"), *sample.labels.values()): sample.value for sample in samples}
    expected = {
        ("jobs_total", "succeeded"): 1,
        ("jobs_total", "failed"): 1,
        ("takeovers_total",): 0,
        ("queue_depth", "pilot"): 1,
        ("workers", "pilot"): 0,
        ("queue_depth", "navigator"): 0,  # a mode that has had no job and no worker
        ("tokens_total", "actor", "input", "follows-script"): 300,
        ("cost_dollars_total", "actor", "follows-script"): 0.03,
        ("step_seconds_count", "copilot"): 3,
        ("tool_seconds_count", "effect"): 1,
        ("tool_calls_total", "ok", "effect"): 1,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert b"made_up" not in body, "a model must not be able to make up labels"

    lines = [json.loads(line) for line in worker.output().splitlines() if line.startswith("{")]
    assert [(line["session"], line["step"]) for line in lines if line.get("job") == job.id] == [
        (job.id, 0),
        (job.id, 2),
    ]


@pytest.mark.parametrize("content", [False, True])
def test_spans_continue_the_submitters_trace_and_hold_content_only_if_asked(fleet, collector, content):
    env = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"} if content else {}
    job, _ = run_two_jobs(fleet, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **env)
    ours = [span for span in collector.spans if int.from_bytes(span.trace_id) == TRACE_ID]
    root, *rest = sorted(ours, key=lambda span: span.start_time_unix_nano)
    assert (root.name, int.from_bytes(root.parent_span_id)) == ("invoke_agent actor", SPAN_ID)
    assert [span.name for span in rest] == ["chat follows-script", "execute_tool effect", "chat follows-script"]
    assert {span.parent_span_id for span in rest} == {root.span_id}
    first, tool, last = ({a.key: a.value.string_value or a.value.int_value for a in span.attributes} for span in rest)
    assert first["gen_ai.usage.input_tokens"] == 100
    assert first["gen_ai.usage.cache_write.input_tokens"] == first["gen_ai.usage.cache_creation.input_tokens"] == 0
    assert first["gen_ai.conversation.id"] == tool["gen_ai.conversation.id"] == job.id
    if content:
        assert json.loads(first["gen_ai.output.messages"])[0]["parts"][1]["name"] == "effect"
        assert json.loads(last["gen_ai.input.messages"])[0]["parts"][0]["type"] == "tool_call_response"
    assert ("private" in str(collector.spans)) == content
    errors = [a.value.string_value for span in collector.spans for a in span.attributes if a.key == "error.type"]
    assert errors == ["max_steps"]
