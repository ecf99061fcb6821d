"""The rules that one provider, model or chat template adds to its protocol's. Each refuses as the real one does."""

import json
import re
from itertools import pairwise

from .neutral import HttpError, need


def _replies(request):
    return [item for item in request.body["messages"] if item["role"] == "assistant"]


def _ids(request):
    return [call.id for message in request.messages for call in message.calls]


def mistral(request):
    extra = [["body", "stream_options"]] * ("stream_options" in request.body)
    extra += [["body", "messages", "reasoning_content"] for item in _replies(request) if "reasoning_content" in item]
    if extra:
        detail = [{"type": "extra_forbidden", "loc": loc, "msg": "Extra inputs are not permitted"} for loc in extra]
        raise HttpError(422, f"extra fields {extra}", body={"object": "error", "message": {"detail": detail}})
    roles = [message.role for message in request.messages]
    need(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")
    need(roles[-1] != "assistant", "Expected last role User or Tool for serving but got assistant")
    need(len(request.images) <= 8, "Total number of images exceeds the maximum allowed of 8.")
    for given in _ids(request):
        message = f"Tool call id was {given} but must be a-z, A-Z, 0-9, with a length of 9."
        need(re.fullmatch("[a-zA-Z0-9]{9}", given), message)


def alternating_template(request):
    """As llama.cpp reports a template's own exception. Calls and their results do not count as turns."""
    if request.instructions:
        raise HttpError(500, "System role not supported")
    roles = [message.role for message in request.messages if message.role != "tool" and not message.calls]
    if any(first == second for first, second in pairwise(roles)):
        raise HttpError(500, "Conversation roles must alternate user/assistant/user/assistant/...")


def deepseek(request):
    message = "The `reasoning_content` in the thinking mode must be passed back to the API."
    need(all("reasoning_content" in item for item in _replies(request)), message)
    need(
        request.body.get("max_tokens", 1) <= 8192,
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
    )


def groq(request):
    need(len(request.tools) <= 128, "'tools' : maximum number of items is 128")
    need(len(request.images) <= 5, "Too many images provided.  This model supports up to 5 images")
    need("cache_control" not in json.dumps(request.body), "property 'cache_control' is unsupported")


def text_only(request):
    """As llama.cpp without a projector."""
    if request.images:
        hint = "if this is unexpected, you may need to provide the mmproj"
        raise HttpError(500, f"image input is not supported - hint: {hint}")


def text_results(request):
    """As llama.cpp's Responses."""
    in_results = any(message.images for message in request.messages if message.role == "tool")
    need(not in_results, "Output of tool call should be 'Input text'")


def bedrock_images(request):
    need(len(request.images) <= 20, f"too many images and documents: {len(request.images)} + 0 > 20")


def gemini(request):
    signed = all("extra_content" in item["tool_calls"][0] for item in _replies(request) if "tool_calls" in item)
    need(signed, "Function call is missing a thought_signature in functionCall parts.")


def openai_reasoning(request):
    body = request.body
    message = (
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    )
    need("max_tokens" not in body, message)
    need(body.get("temperature", 1) == 1, "Unsupported value: 'temperature' does not support 0 with this model.")
    for given in _ids(request):
        need(len(given) <= 40, "Invalid 'messages[2].tool_calls[0].id': string too long. Expected maximum length 40.")


def openai_plain(request):
    need("include" not in request.body, "Encrypted content is not supported with this model.")
    need(request.body.get("temperature", 1) <= 2, "Invalid 'temperature': decimal above maximum value.")


def _claude_cap(request, most):
    cap = request.body["max_tokens"]
    need(
        cap <= most, f"max_tokens: {cap} > {most}, which is the maximum allowed number of output tokens for this model"
    )


def new_claude(request):
    _claude_cap(request, 128_000)
    for name in ("temperature", "top_p", "top_k"):
        need(name not in request.body, f"`{name}` is deprecated for this model.")
    thinking = request.body.get("thinking", {})
    message = '"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive".'
    need(thinking.get("type") != "enabled", message)
    need("budget_tokens" not in thinking, "thinking.adaptive.budget_tokens: Extra inputs are not permitted")


def old_claude(request):
    _claude_cap(request, 8192)
    body = request.body
    need(body.get("thinking", {}).get("type") != "adaptive", "adaptive thinking is not supported on this model")
    message = "`temperature` may only be set to 1 when thinking is enabled."
    need("thinking" not in body or body.get("temperature", 1) == 1, message)
    need(not {"temperature", "top_p"} <= body.keys(), "`temperature` and `top_p` cannot both be specified.")
