"""OpenTelemetry spans, by the GenAI conventions. Without a tracer provider they cost next to nothing."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ..records import CallFinished, ConfigError, JobInfo, ModelError, ModelReply, ModelRequest, ToolCall, Usage
from ..records.secrets import redact

MAX_CONTENT_CHARS = 16_000

_PROVIDERS = {"openai-chat": "openai", "gemini": "gcp.gemini"}
_OFF = nullcontext(trace.INVALID_SPAN)
_tracer = trace.get_tracer("airwing")


def export_if_asked() -> Callable[[], object]:
    """Send spans where the OTEL_* variables say, unless the application has set up its own. Returns a flush."""
    if not _on() and (os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ImportError:
            raise ConfigError("OTEL_EXPORTER_OTLP_ENDPOINT is set. Install Airwing with its `otel` extra.") from None
        provider = TracerProvider(resource=Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME", "airwing")}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)
    return getattr(trace.get_tracer_provider(), "force_flush", lambda: None)


def _on() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def _with_content(span: Span) -> bool:
    return span.is_recording() and os.getenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower() == "true"


@contextmanager
def _span(
    operation: str, subject: str, attributes: dict[str, Any], kind: SpanKind, parent: Context | None = None
) -> Generator[Span]:
    attributes["gen_ai.operation.name"] = operation
    # An exception's text may hold content, so only its kind is recorded.
    with _tracer.start_as_current_span(
        f"{operation} {subject}", parent, kind, attributes, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield span
        except BaseException as error:
            fail(span, error.kind if isinstance(error, ModelError) else type(error).__name__)
            raise


def fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def claim(info: JobInfo, submitter: Mapping[str, str]) -> AbstractContextManager[Span]:
    """One stretch of a job on one worker, in the submitter's trace."""
    if not _on():
        return _OFF
    attributes = {
        "gen_ai.agent.name": info.agent,
        "gen_ai.conversation.id": info.session,
        "airwing.job.id": info.id,
        "airwing.job.mode": info.mode,
        "airwing.job.attempt": info.attempts,
    }
    parent = TraceContextTextMapPropagator().extract(submitter)
    return _span("invoke_agent", info.agent, attributes, SpanKind.INTERNAL, parent)


def model_call(name: str) -> AbstractContextManager[Span]:
    if not _on():
        return _OFF
    provider, _, model = name.partition(":")
    attributes = {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": model or name}
    return _span("chat", model or name, attributes, SpanKind.CLIENT)


def note_reply(span: Span, request: ModelRequest, reply: ModelReply, usage: Usage) -> None:
    if not span.is_recording():
        return
    finish = {"length": "length", "refusal": "content_filter"}.get(reply.stop, "tool_call" if reply.calls else "stop")
    span.set_attributes(
        {
            "gen_ai.response.finish_reasons": [finish],
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        }
    )
    if _with_content(span):
        last = request.messages[-1]  # the rest is on the spans before, and would make a trace grow with the square
        output = {"role": "assistant", "parts": _parts(reply.content), "finish_reason": finish}
        span.set_attribute("gen_ai.input.messages", json.dumps([{"role": last.role, "parts": _parts(last.content)}]))
        span.set_attribute("gen_ai.output.messages", json.dumps([output]))


def tool_call(call: ToolCall) -> AbstractContextManager[Span]:
    if not _on():
        return _OFF
    attributes = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
    return _span("execute_tool", call.name, attributes, SpanKind.INTERNAL)


def note_result(span: Span, call: ToolCall, result: CallFinished) -> None:
    if result.is_error:
        fail(span, result.outcome)
    if _with_content(span):
        span.set_attribute("gen_ai.tool.call.arguments", _content(json.dumps(call.arguments, ensure_ascii=False)))
        span.set_attribute("gen_ai.tool.call.result", _content(result.content))


def _parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "content": _content(text)}]


def _content(text: str) -> str:
    return redact(text[: 2 * MAX_CONTENT_CHARS])[:MAX_CONTENT_CHARS]
