"""Classifies a provider's error response, however it is worded, as a `ModelError` of the right kind."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, cast

from .errors import ModelError, ModelFault
from .overflow import any_of, blames_output_cap, is_overflow, stated_window

MAX_ERROR_CHARS = 500
MAX_RETRY_AFTER = 86_400.0
MAX_ERROR_BYTES = 64 << 10
_MAX_DEPTH = 12

_IN_FLIGHT = any_of(r"in[_-]flight[_ ](?:budget|requests)")
_NO_CREDIT = any_of(
    r"insufficient[_ ](?:\w+[_ ])?(?:quota|credits?|balance|funds)|credit[_ ]balance|arrearage|payment_required",
    r"billing_(?:error|hard_limit|not_active|disabled)|spend(?:ing)?_(?:limit|cap)|exceeded_current_quota",
    r"openrouter_(?:credits|key_limit|\w+_budget)|budget_exceeded|\blimit: 0\b",
)
_QUOTA = any_of(
    r"(?:usage|spend|spending|key|budget|credit|billing)[_ ](?:limit|cap)s?(?:\b|_)|exceeded your current quota",
    r"budget (?:has been |is )?(?:exceeded|exhausted)|(?:out of|no|more|all available|included) credits",
    r"credits? (?:\w+ ){0,2}(?:depleted|exhausted|used up)|top up|recharge|check your plan and billing",
    r"(?:monthly|free|trial) (?:\w+ ){0,2}(?:quota|allowance)|monthly (?:\w+ ){0,2}limit|balance is too low",
)
_PER_MINUTE = any_of(r"per[ _-]?(?:min|sec)")
_RATE_LIMIT = any_of(r"rate[_ ]limit(?:ed|_exceeded|_error| exceeded| reached)|too many requests|tokens per min")
_POLICY = any_of(
    r"moderat|flagged|guardrail|content[_ ](?:policy|filter|management)|usage (?:polic|guideline)|safety|'refusal'",
    r"ResponsibleAI|request (?:was )?blocked|prompt injection|unsupported_country|available in your (?:region|country)",
)
_NO_MODEL_CODE = any_of(r"model_not_found|model_decommissioned|(?:invalid|unknown)_model\b|DeploymentNotFound")
_NO_MODEL = any_of(
    r"\bmodel:? (?:\S+ )?(?:is |was |does )?not (?:found|exist)|(?:unknown|invalid|no such) model(?:$|[:.]| name| id)",
    r"model identifier is invalid|not a valid model",
)
_STALE_THINKING = any_of(
    r"signature.{0,10}thinking|thinking.{0,80}cannot be modified|thought[_ ]?signature",
    r"invalid_encrypted_content|thinking_signature_invalid|encrypted content.{0,200}could not be verified",
)
_BAD_KEY = any_of(
    r"api[_ -]key[_ ](?:\w+ ){0,3}(?:not valid|invalid|expired|leaked|revoked)|IncompleteSignature|ExpiredToken",
    r"(?:invalid|incorrect|a valid)[_ ](?:x-)?api[_ -]key|security token included in the request|UnrecognizedClient",
)
_WAIT = any_of(r"(?:try again in|retry in|retry after|retryDelay\W+) ?((?:\d+(?:\.\d+)? ?(?:ms|h|m|s))+)")
_IMAGE_BASE64 = re.compile(r"(?:iVBORw0KGgo|\\?/9j\\?/)[A-Za-z0-9+/=\\]{8,}")  # as a PNG and a JPEG begin
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
# An error inside a stream has no status of its own. Keys are codes and types, in lower case.
_STATUS_OF = {
    name: status
    for status, names in {
        400: "invalid_request_error invalid_request invalid_prompt content_filter content_policy_violation bio_policy "
        "misalignment_policy_violation data_residency_mismatch invalid_argument failed_precondition "
        "validationexception validation badrequesterror",
        401: "authentication_error unauthenticated",
        403: "permission_error permission_denied accessdeniedexception",
        404: "not_found_error not_found resourcenotfoundexception",
        429: "rate_limit_error rate_limit_exceeded too_many_requests resource_exhausted throttlingexception",
        503: "overloaded_error provider_overloaded unavailable serviceunavailableexception",
    }.items()
    for name in names.split()
}
_CODE_FIELDS = ("code", "status_code", "status", "error_type", "type", "__type")
# These quote the request or the model's output, whose words must not decide what the error means.
_QUOTING_FIELDS = ("input", "flagged_input", "failed_generation")
_MESSAGES: dict[ModelFault, tuple[str, str]] = {
    "auth": ("refused the key", " Check {key}."),
    "quota": ("has no quota left", " Check the account's credit and spending limits."),
    "not_found": ("was not found", " Check the model's name and the base URL."),
    "overflow": ("found the request too long", ""),
    "rate_limited": ("is rate limited", ""),
    "rejected": ("refused the request", ""),
    "transient": ("failed", ""),
}


class StaleThinkingError(ModelError):
    """The provider rejected its own earlier thinking, because the preceding messages or the account have changed."""


class MalformedCallError(ModelError):
    """The server could not parse a tool call that the model wrote, and sent an error in place of the reply."""


class ProviderError(Exception):
    """A provider's raw error, which may quote the key. `explain` turns it into a `ModelError` that is safe to show."""

    def __init__(self, body: object, status: int | None = None, headers: Mapping[str, str] | None = None) -> None:
        self.body, self.status, self.headers = body, status, headers or {}

    def explain(self, name: str, key_variable: str, secrets: Iterable[str]) -> ModelError:
        body = _decoded(self.body)
        error = _unwrap(body)
        metadata = _unwrap(error.get("metadata") or {})
        relayed = _unwrap(metadata.get("raw") or {})  # OpenRouter passes on the error of the provider behind it
        message = ": ".join(filter(None, (_message(error), _message(relayed))))
        aws_type = self.headers.get("x-amzn-errortype", "").partition(":")[0]
        raw = f"{aws_type} {body}"[:MAX_ERROR_BYTES]

        detail = message or str(body or "no detail")
        if provider := metadata.get("provider_name"):
            detail += f" (from {provider})"
        if reasons := metadata.get("reasons"):
            detail += f" (reasons: {_message({'message': reasons})})"
        detail = scrub(detail, secrets)
        if "tool_use_failed" in raw:
            return MalformedCallError(detail, "rejected")

        status = self.status or _status_of(error) or _status_of(metadata) or 500
        if status in (400, 500, 502) and (cause := _status_of(relayed)) and cause not in (401, 403, 404):
            status = cause
        wait = _requested_wait(self.headers, raw)
        kind = _classify(status, message or raw, raw, wait is not None)
        what, advice = _MESSAGES[kind]
        if kind == "auth" and status == 403 and not _BAD_KEY.search(raw):
            what, advice = "denied access", " Check that {key} may use this model, from this network."
        elif kind == "rejected" and blames_output_cap(message) and stated_window(message):
            advice = " Lower `max_tokens` in the model's settings."
        where = f"HTTP {self.status}" if self.status else "in its reply"
        fault = (StaleThinkingError if kind == "rejected" and _STALE_THINKING.search(raw) else ModelError)(
            f"{name} {what} ({where}): {detail.rstrip('.')}.{advice.format(key=key_variable)}",
            kind,
            retry_after=wait if kind in ("rate_limited", "transient") else None,
            window=_window(error, message) if kind == "overflow" else None,
        )
        fault.detail = detail
        return fault


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    """The keys and tokens among a request's headers."""
    keys = [value for name, value in headers.items() if any(word in name for word in ("auth", "key", "token"))]
    return [word for key in keys for word in key.removeprefix("Bearer ").split() if len(word) >= 6]


def scrub(text: str, secrets: Iterable[str]) -> str:
    """One short line with no key in it, not even the ends of one that a provider has starred out."""
    for secret in secrets:
        text = text.replace(secret, "[key]")
    text = re.sub(r"\bsk-[\w*-]{6,}|\S*\*{4,}\S*", "[key]", text[: 4 * MAX_ERROR_CHARS])
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())[:MAX_ERROR_CHARS]


def strip_image_data(text: str) -> str:
    """An error's text without the base64 of any image that it quotes from the request."""
    return _IMAGE_BASE64.sub("...", text)


def _decoded(value: object, depth: int = 0) -> object:
    """The body without its quoting fields. Gateways nest errors as JSON in a string, so those are parsed."""
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list):
        return [_decoded(item, depth + 1) for item in cast("list[object]", value)]
    if isinstance(value, dict):
        fields = cast("dict[str, object]", value)
        return {name: _decoded(item, depth + 1) for name, item in fields.items() if name not in _QUOTING_FIELDS}
    return strip_image_data(value) if isinstance(value, str) else value


def _unwrap(body: object) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Gemini wraps its errors in a list
        return _unwrap(cast("list[object]", body)[0])
    if not isinstance(body, dict):
        return {"message": body}
    fields = cast("dict[str, Any]", body)
    if isinstance(inner := fields.get("error"), str):  # the codes, and perhaps a longer message, stand beside it
        return {"message": inner, **fields}
    return _unwrap(inner) if inner and inner is not True else fields


def _message(error: Mapping[str, Any]) -> str:
    found: object = next(filter(None, map(error.get, ("message", "Message", "detail", "msg"))), "")
    if isinstance(found, list | dict):
        items = cast("list[object]", found if isinstance(found, list) else [found])
        return "; ".join(_message(inner := _unwrap(item)) or str(inner) for item in items)
    place: object = error.get("loc")  # pydantic's errors name the field separately
    return f"{'.'.join(map(str, cast('list[object]', place)))}: {found}" if isinstance(place, list) else str(found)


def _status_of(error: Mapping[str, Any]) -> int | None:
    for code in (str(error.get(field)).lower() for field in _CODE_FIELDS):
        if status := int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUS_OF.get(code):
            return status
    return None


def _classify(status: int, message: str, raw: str, gives_wait: bool) -> ModelFault:
    """The kind of an error. `message` is its prose, and `raw` is the whole body, with its codes."""
    # OpenRouter holds credit back for requests in flight, and frees it as they end.
    if status == 402 and _IN_FLIGHT.search(raw) and "openrouter_credits" not in raw:
        return "rate_limited"
    # Gemini's per-minute limit has the wording of OpenAI's exhausted quota, but it also says when to retry.
    if _NO_CREDIT.search(raw) or (_QUOTA.search(raw) and not _WAIT.search(raw) and not _PER_MINUTE.search(raw)):
        return "quota"
    if status == 402:
        return "rate_limited" if gives_wait else "quota"
    if status == 429 or "ServiceQuotaExceeded" in raw or "ThrottlingException" in raw:
        # More tokens than the account may use in a minute: no wait helps, but a shorter request does.
        return _too_long_kind(message) if "Request too large" in raw else "rate_limited"
    if _NO_MODEL_CODE.search(raw) or (status != 401 and status <= 500 and _NO_MODEL.search(message)):
        return "not_found"
    if status == 401 or _BAD_KEY.search(raw):
        return "auth"
    if status == 413 and "Request too large" not in raw and _RATE_LIMIT.search(message):
        return "rate_limited"
    if status == 413 or is_overflow(message, raw):
        return _too_long_kind(message)
    if status == 403:
        return "rejected" if _POLICY.search(raw) else "auth"
    if status == 404:
        return "not_found"
    if status >= 500 or status in (408, 409, 424, 425, 498, 499):
        return "transient"
    return "rate_limited" if _RATE_LIMIT.search(raw) else "rejected"


def _too_long_kind(message: str) -> ModelFault:
    return "rejected" if blames_output_cap(message) else "overflow"


def _window(error: Mapping[str, Any], message: str) -> int | None:
    given = error.get("n_ctx")  # llama.cpp
    return given if type(given) is int and given > 0 else stated_window(message)


def _requested_wait(headers: Mapping[str, str], raw: str) -> float | None:
    if (millis := _number(headers.get("retry-after-ms", ""))) is not None:
        seconds = millis / 1000
    elif (given := parse_retry_after(headers)) is not None:
        seconds = given
    elif wait := _WAIT.search(raw):
        parts = re.findall(r"([\d.]+) ?(ms|h|m|s)", wait[1].lower())
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    else:
        return None
    return min(seconds, MAX_RETRY_AFTER)


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a `Retry-After` header asks for, with no upper limit. A date counts from the server's clock."""
    given = headers.get("retry-after", "")
    if (seconds := _number(given)) is not None or (until := _date(given)) is None:
        return seconds
    return max(until - (_date(headers.get("date", "")) or time.time()), 0.0)


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"\d+(?:\.\d+)?", text.strip()) else None


def _date(text: str) -> float | None:
    for read in (parsedate_to_datetime, datetime.fromisoformat):
        try:
            moment = read(text)
        except (ValueError, OverflowError):
            continue
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
