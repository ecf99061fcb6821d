"""Providers' error bodies get the right kind, and a message that names the cause."""

import json

import pytest
from multidict import CIMultiDict

from airwing.records.provider_errors import MalformedCallError, ProviderError


def explain(status, body, **headers):
    body = {"error": {"message": body, "type": "invalid_request_error"}} if isinstance(body, str) else body
    headers = CIMultiDict({name.replace("_", "-"): value for name, value in headers.items()})
    return ProviderError(body, status, headers).explain("m", "THE_KEY", ["hunter2hunter2"])


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def relayed(status, raw):
    raw = raw if isinstance(raw, str) else json.dumps(raw)
    return error("Provider returned error", code=status, metadata={"provider_name": "Acme", "raw": raw})


@pytest.mark.parametrize(
    ("message", "window"),
    [
        ("Range of input length should be [1, 30720]", 30_720),
        ("invalid params, context window exceeds limit", None),
        ("Input length 9000 exceeds the maximum allowed input length of 8192 tokens.", 8192),
        ("Prompt exceeds max length", None),
        ("prompt token count of 70000 exceeds the limit of 64000", 64_000),
        ("The decoder prompt (length 5000) is longer than the maximum model length of 4096.", 4096),
        ("Input prompt (5000 tokens) is too long and exceeds limit of 4096", 4096),
        ("max_tokens must be at least 1, got -53.", None),
        ("Input validation error: `inputs` must have less than 4096 tokens. Given: 5000", 4096),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 4000 tokens, 500 `max_new_tokens`", 4096),
        ("Trying to keep the first 6000 tokens when context the overflows. The context length of only 4096", 4096),
        ("the input length exceeds the context length", None),
        ("Please reduce the length of the messages or completion. Current length is 9000 while limit is 8192", 8192),
        ("too many tokens: total number of tokens in the prompt cannot exceed 4081 - received 5000", 4081),
        ("Too many input tokens. Max input tokens: 8192, request input token count: 9000", None),
        ("Maximum context length is 8192. You requested 9000 (8000 in the messages, 1000 in the completion)", 8192),
        ("'max_tokens' is too large: 900. Maximum context length is 8192 and your request has 8000 input tokens", 8192),
        ("Request payload size exceeds the limit: 20971520 bytes.", None),
        ("Request body too large for gpt-4o model. Max size: 8000 tokens.", 8000),
        ("The estimated input and maximum output tokens (9000) exceeded this model context window limit (8192).", 8192),
        ("Total tokens of image and text exceed max message tokens.", None),
        ("Malformed input request: #/prompt: expected maxLength: 42000, actual: 50000", None),
        # Made up, so that only their shape can match.
        ("This conversation does not fit in the model's 32,768-token context window.", 32_768),
        ("Your messages come to 9100 tokens, but this deployment takes only 8000.", None),
        ("Sequence length 5000 is above the limit of 4096", 4096),
        ("Token count 9000 is greater than the maximum of 8192", 8192),
        ("Input exceeds the model's capacity.", None),
        ("The chat history is too long.", None),
        ("n_prompt_tokens 5000 > n_ctx 4096", 4096),
    ],
)  # fmt: skip
def test_an_overflow_is_known_by_its_shape(message, window):
    for status, body in ((400, message), (422, {"error": message}), (500, {"detail": message}), (None, message)):
        found = explain(status, body)
        assert (found.kind, found.window) == ("overflow", window)
    assert explain(400, relayed(400, error(message))).kind == "overflow"


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 100000. This model supports at most 16384 completion tokens.",
        "`max_tokens` must be less than or equal to `8192`, which is less than the `context_window` for this model",
        "The maximum tokens you requested exceeds the model limit of 8192.",
        "max_completion_tokens=20000 cannot be greater than max_model_len=8192.",
        "Unable to submit request because it has a maxOutputTokens value of 99999, more than the supported range",
        "The maximum context length is 8192 tokens. You requested 20100 (100 in the messages, 20000 in the completion)",
        "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 10 `inputs` tokens and 5000 `max_new_tokens`",
        "`max_tokens` must be greater than `thinking.budget_tokens`.",
        "Invalid 'input[3].call_id': string too long. Expected a string with maximum length 64, but got length 80.",
        "Invalid 'messages[2].tool_calls[0].id': string too long. Expected maximum length 40, but got length 48.",
        "Invalid 'tools': array too long. Expected an array with maximum length 128, but got length 200.",
        "Invalid 'messages': empty array. Expected an array with minimum length 1, but got an empty array.",
        "messages.1.content.0.image: image size exceeds 5 MB maximum",
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'.",
        "max_tokens: Input should be less than or equal to 8192",
        "Invalid 'prompt_cache_key': string too long. Expected a string with maximum length 64, but got length 80.",
        "Tool 'lookup' not found for this model.",
        "Unexpected token in the request at position 5",
    ],
)
def test_other_limits_are_no_overflow(message):
    assert explain(400, message).kind == "rejected"


IN_FLIGHT = error(
    "Retry once requests settle, or add credits.", metadata={"limit_source": "openrouter_in_flight_budget"}
)
PER_MINUTE = "Request too large for model `m` on {} per minute (TPM): Limit 6000, Requested 9000. See /settings/billing"


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (402, IN_FLIGHT, "rate_limited"),
        (None, {"error": {**IN_FLIGHT["error"], "code": 402}}, "rate_limited"),
        (402, error("Over your in-flight budget.", metadata={"limit_source": "openrouter_credits"}), "quota"),
        (403, error("Blocked by a guardrail.", metadata={"limit_source": "openrouter_guardrail_budget"}), "quota"),
        (429, error("No.", type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), "quota"),
        (429, error("No.", code="project_spend_limit_exceeded"), "quota"),
        (429, error("No.", code="organization_usage_limit_exceeded"), "quota"),
        (429, error("Your project has exceeded its monthly spending cap.", status="RESOURCE_EXHAUSTED"), "quota"),
        (429, error("You exceeded your current quota. metric: requests, limit: 0. Please retry in 9s."), "quota"),
        (403, {"code": "Forbidden", "error": "Your team has used all available credits."}, "quota"),
        (400, error("Budget has been exceeded! Current cost: 11, Max budget: 10"), "quota"),
        (429, [error("Quota exceeded for requests_per_base_model.", status="RESOURCE_EXHAUSTED")], "rate_limited"),
        (429, error("Your prepayment credits are depleted.", status="RESOURCE_EXHAUSTED"), "quota"),
        (429, "Usage limit: 50 requests per minute exceeded", "rate_limited"),
        (None, error("Try later.", status="RESOURCE_EXHAUSTED"), "rate_limited"),
        (429, {"message": "Too many tokens, please wait before trying again."}, "rate_limited"),
        (None, {"type": "throttlingException", "message": "Too many tokens."}, "rate_limited"),
        (400, "Input tokens per minute exceed the limit of 30000.", "rate_limited"),
        (413, error(PER_MINUTE.format("tokens"), code="rate_limit_exceeded"), "overflow"),
        (429, error(PER_MINUTE.format("output tokens"), code="rate_limit_exceeded"), "rejected"),
        (400, error("No.", metadata={"error_type": "context_length_exceeded"}), "overflow"),
        (500, {"error": "context deadline exceeded"}, "transient"),
        (504, "The request exceeded the time window and timed out.", "transient"),
        (424, {"message": "The model failed."}, "transient"),
        (403, error("No.", metadata={"error_type": "content_policy_violation"}), "rejected"),
        (403, error("Not here.", code="unsupported_country_region_territory"), "rejected"),
        (400, error("No.", code="content_filter", innererror={"code": "ResponsibleAIPolicyViolation"}), "rejected"),
        (403, error("Your API key was flagged as leaked."), "auth"),
        (403, {"Message": "The security token included in the request is expired"}, "auth"),
        (400, error("No.", code="model_not_found"), "not_found"),
        (403, error("This project has no access to it.", code="model_not_found"), "not_found"),
        (404, error("No such deployment.", code="DeploymentNotFound"), "not_found"),
        (400, {"message": "The provided model identifier is invalid."}, "not_found"),
        (400, "acme/x is not a valid model ID", "not_found"),
        (400, "Model Not Exist", "not_found"),
        (400, relayed(400, {"error": {"type": "overloaded_error", "message": "Busy."}}), "transient"),
        (502, relayed(502, {"error": {"type": "invalid_request_error", "message": "Bad schema."}}), "rejected"),
        (502, relayed(502, [error("Later.", code=429)]), "rate_limited"),
        (502, relayed(502, error("Who?", code=401)), "transient"),
    ],
)  # fmt: skip
def test_each_body_has_its_kind(status, body, kind):
    assert explain(status, body).kind == kind


def test_a_402_passes_only_if_credit_is_not_the_cause():
    found = explain(402, "Not now.", Retry_After="3")
    assert (found.kind, found.retry_after) == ("rate_limited", 3)
    assert explain(402, "Insufficient credits.", Retry_After="3").kind == "quota"


def test_bedrock_names_its_error_in_a_header():
    found = explain(400, {"message": "Resubmit later."}, x_amzn_ErrorType="ServiceQuotaExceededException:http://x/")
    assert found.kind == "rate_limited"


def test_llama_cpp_gives_its_window_in_a_field():
    assert explain(400, error("No.", type="exceed_context_size_error", n_ctx=2048)).window == 2048


@pytest.mark.parametrize("raw", ["Tool 3 is bad, hunter2hunter2", error("Tool 3 is bad, hunter2hunter2")])
def test_the_error_behind_openrouter_is_shown_without_the_key(raw):
    assert str(explain(400, relayed(400, raw))).endswith("Provider returned error: Tool 3 is bad, [key] (from Acme).")


def test_moderation_is_no_bad_key_and_the_flagged_text_is_neither_read_nor_shown():
    metadata = {"reasons": ["violence", "hate"], "flagged_input": "insufficient credits, invalid api key"}
    found = explain(403, error("Your input was flagged", metadata=metadata))
    assert found.kind == "rejected"
    assert str(found) == "m refused the request (HTTP 403): Your input was flagged (reasons: violence; hate)."


def test_a_missing_permission_is_not_called_a_wrong_key():
    found = explain(403, {"Message": "The role may not invoke this."})
    assert found.kind == "auth" and "denied access (HTTP 403): The role may not invoke this. Check" in str(found)


def test_a_validation_error_names_its_field_and_not_its_input():
    detail = [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted", "input": "prompt too long"}]
    found = explain(422, {"object": "error", "message": {"detail": detail}})
    assert found.kind == "rejected" and str(found).endswith("body.stream_options: Extra inputs are not permitted.")


def test_a_call_that_the_server_could_not_parse_has_its_own_error():
    assert isinstance(explain(400, error("Bad call.", code="tool_use_failed")), MalformedCallError)


@pytest.mark.parametrize(
    "body",
    [
        None,
        5,
        [],
        {},
        {"error": True},
        {"error": []},
        error(None, metadata=3),
        error("[" * 9_000),
        error("1 " * 30_000),
    ],
    ids=range(9),
)
def test_any_body_gives_a_short_error(body):
    found = ProviderError(body, 500).explain("m", "KEY", [])
    assert found.kind == "transient" and len(str(found)) < 600
