"""OpenTelemetry spans, by the GenAI conventions. Without a tracer provider they cost next to nothing."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ...records import CallFinished, JobInfo, ModelError, ModelReply, ModelRequest, ToolCall, Usage
from ...records.messages import Attachment, RunItem, ToolMessage
from ...records.metrics import TRACED_PROVIDERS
from ...records.secrets import redact
from .chain import Hook, HookContext, RunCall, SendRequest
from .trace_export import configured_provider

MAX_CONTENT_CHARS = 16_000

_FINISH_REASONS = {"length": "length", "refusal": "content_filter", "unfinished": "error"}
_REQUEST_SETTINGS = ("max_tokens", "temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
_tracer = trace.get_tracer("airwing")
_session = ContextVar[str]("airwing_traced_session")


def export_if_asked() -> Callable[[], object]:
    """Send spans where the OTEL_* variables say, unless the application has set up its own. Returns a flush."""
    if not enabled() and (provider := configured_provider()):
        trace.set_tracer_provider(provider)
    return getattr(trace.get_tracer_provider(), "force_flush", lambda: None)


def enabled() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def _with_content(span: Span) -> bool:
    capture = os.getenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower()
    return span.is_recording() and capture in ("true", "span_only", "span_and_event")


@contextmanager
def _span(
    operation: str, subject: str, attributes: dict[str, Any], kind: SpanKind, parent: Context | None = None
) -> Generator[Span]:
    attributes["gen_ai.operation.name"] = operation
    session = _session.set(attributes.setdefault("gen_ai.conversation.id", _session.get("")))
    # An exception's text may hold content, so only its kind is recorded.
    with _tracer.start_as_current_span(
        f"{operation} {subject}", parent, kind, attributes, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield span
        except BaseException as error:
            fail(span, error.kind if isinstance(error, ModelError) else type(error).__name__)
            raise
        finally:
            _session.reset(session)


def fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def job_span(info: JobInfo, submitter: Mapping[str, str]) -> AbstractContextManager[Span]:
    """The span of one claim of a job, in the submitter's trace."""
    if not enabled():
        return nullcontext(trace.INVALID_SPAN)
    attributes = {
        "gen_ai.agent.name": info.agent,
        "gen_ai.conversation.id": info.session,
        "airwing.job.id": info.id,
        "airwing.job.mode": info.mode,
        "airwing.job.attempt": info.attempts,
        **({"airwing.tenant": info.tenant} if info.tenant else {}),
    }
    parent = TraceContextTextMapPropagator().extract(submitter)
    return _span("invoke_agent", info.agent, attributes, SpanKind.INTERNAL, parent)


class Tracing(Hook):
    """Opens a span for each model call and each tool call."""

    def __init__(self, *, reply_text: bool) -> None:
        """Without `reply_text`, a span never has what the model wrote, which `on_output` hooks have yet to check."""
        self._reply_text = reply_text

    async def around_model(self, ctx: HookContext, request: ModelRequest, proceed: SendRequest, /) -> ModelReply:
        provider, _, name = (model := ctx.model).partition(":")
        attributes = {
            "gen_ai.provider.name": TRACED_PROVIDERS.get(provider, provider),
            "gen_ai.request.model": name or model,
        }
        with _span("chat", name or model, attributes, SpanKind.CLIENT) as span:
            reply = await proceed(request)
            _record_reply(span, request, reply if self._reply_text else replace(reply, content=""))
        return reply

    async def around_call(self, ctx: HookContext, call: ToolCall, proceed: RunCall, /) -> Any:
        attributes = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
        with _span("execute_tool", call.name, attributes, SpanKind.INTERNAL) as span:
            if isinstance(result := await proceed(call), CallFinished):
                _record_result(span, call, result)
        return result


def _record_reply(span: Span, request: ModelRequest, reply: ModelReply) -> None:
    if not span.is_recording():
        return
    usage = reply.usage or Usage()
    finish = _FINISH_REASONS.get(reply.stop, "tool_call" if reply.calls else "stop")
    span.set_attributes(
        {
            "gen_ai.response.finish_reasons": [finish],
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,  # its former name, for dashboards
        }
    )
    for name in _REQUEST_SETTINGS:
        if isinstance(value := request.settings.get(name), int | float):
            span.set_attribute(f"gen_ai.request.{name}", value)
    if _with_content(span):
        last = request.messages[-1]  # the rest is on the spans before, and would make the trace grow quadratically
        parts = [_text_part(reply.content), *map(_call_part, reply.calls)]
        output = {"role": "assistant", "parts": parts, "finish_reason": finish}
        given = [_part(last), *map(_image_part, last.attachments)]
        span.set_attribute("gen_ai.input.messages", json.dumps([{"role": last.role, "parts": given}]))
        span.set_attribute("gen_ai.output.messages", json.dumps([output]))


def _record_result(span: Span, call: ToolCall, result: CallFinished) -> None:
    if result.is_error:
        fail(span, result.outcome)
    if _with_content(span):
        span.set_attribute("gen_ai.tool.call.arguments", _arguments(call))
        span.set_attribute("gen_ai.tool.call.result", _content(result.content))


def _part(message: RunItem) -> dict[str, str]:
    if isinstance(message, ToolMessage):
        return {"type": "tool_call_response", "id": message.call_id, "response": _content(message.content)}
    return _text_part(message.content)


def _text_part(text: str) -> dict[str, str]:
    return {"type": "text", "content": _content(text)}


def _image_part(image: Attachment) -> dict[str, str]:
    """A reference. The bytes never go into a span."""
    return {"type": "file", "modality": "image", "file_id": _content(image.path)}


def _call_part(call: ToolCall) -> dict[str, str]:
    return {"type": "tool_call", "name": call.name, "arguments": _arguments(call)}


def _arguments(call: ToolCall) -> str:
    return _content(json.dumps(call.arguments, ensure_ascii=False))


def _content(text: str) -> str:
    return redact(text[: 2 * MAX_CONTENT_CHARS])[:MAX_CONTENT_CHARS]
