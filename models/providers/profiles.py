"""Profiles: what differs between servers and models that share a protocol.

`_KNOWN` picks a profile by name and address. A gateway or an alias hides both, so `_REFUSALS` reads the same
differences from a server's errors.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from ...records.messages import DEFAULT_MAX_IMAGES

THINKING_CAP = 64_000
"""The default output cap for a model that decides for itself how long to think."""

_NINE_CHARACTERS = re.compile(r"[a-zA-Z0-9]{9}")
SAMPLING = ("temperature", "top_p", "top_k")


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """The form in which one model on one server takes its requests. The defaults suit most."""

    omitted: frozenset[str] = frozenset()
    """Fields of the request that are refused, and so are left out."""
    max_tools: int | None = None
    max_output: int | None = None
    """The highest output cap that is accepted."""
    call_ids: re.Pattern[str] | None = None
    """The form of a call's id, where that is stricter than the protocol's."""
    max_images: int = DEFAULT_MAX_IMAGES
    """The most images in a request, as known beforehand. The loop applies it, unless a setting overrides it."""
    image_cap: int | None = None
    """The same, as the server's refusal has shown it. The adapter applies it."""
    images_in_results: bool = False
    """A tool's result may hold images. Otherwise they follow the results, in the user's turn, as any server takes."""

    # Chat Completions
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    user_after_tool: bool = True
    """A user's message may directly follow a tool's result."""
    system_role: bool = True
    reasoning: Literal["as_given", "required", "refused"] = "as_given"
    """Whether past replies carry their `reasoning_content`."""
    signed_calls: bool = False
    """A reply's first call must carry a Gemini thought signature."""
    cache_marks: bool = False
    """The prompt is cached only up to a `cache_control` mark."""

    # Responses
    encrypted_reasoning: bool = True

    # Messages
    default_cap: int = 16_384
    """The protocol needs an output cap on every request. A thinking budget is added to this one."""
    thinking: Literal["adaptive", "enabled"] | None = None
    """The type that turns thinking on, where the other is refused."""
    sampling_version: str | None = None
    """The API version to ask for with `temperature`, `top_p` or `top_k`: later ones refuse these on every model."""


def _omit(*fields: str) -> dict[str, Any]:
    return {"omitted": frozenset(fields)}


_CLAUDE_5 = r"claude-(?:(?:opus|sonnet|haiku)-[5-9]|fable|mythos)"
_TEXT_ONLY = (
    r"(?:^|[/.])(?:gpt-3\.5|gpt-35|gpt-4(?:$|-0|-32k|-1106-preview)|o[13]-mini|o1-preview|gpt-oss"
    r"|deepseek-(?:chat|reasoner|r1|v3))"
)
# Patterns for "PROTOCOL PROVIDER HOST" and for the model's name, and what holds where both match. Later rows win.
_KNOWN: tuple[tuple[str, str, dict[str, Any]], ...] = (
    (r"^chat .*\.(?:openai|azure)\.com$|^chat azure", "", {"cap_field": "max_completion_tokens"}),
    (r"^chat ", r"^(?:openai/)?(?:gpt-\d|o\d)", {"max_tools": 128}),
    (r"^chat .*\.openai\.com$|\.groq\.com$", "", {"max_tools": 128}),
    (r"^responses ", r"^(?:gpt-[34]|chatgpt-)", {"encrypted_reasoning": False}),
    (r" gemini ", "", {"signed_calls": True, "max_tools": 512}),
    (r" vertex |\.googleapis\.com$", r"gemini", {"signed_calls": True, "max_tools": 512}),
    (r"\.mistral\.ai$", "", _omit("stream_options") | {"user_after_tool": False, "call_ids": _NINE_CHARACTERS}),
    ("", r"(?:mi[sx]|magis|minis|dev|code|pix)s?tral", {"user_after_tool": False, "call_ids": _NINE_CHARACTERS}),
    (r"\.deepseek\.com$", "", {"reasoning": "required"}),
    ("", r"^deepseek-(?:v[4-9]|reasoner)", {"reasoning": "required"}),
    (r"^chat ", r"claude", {"call_ids": re.compile(r"[a-zA-Z0-9_-]{1,40}")}),
    (r"^chat ", r"^~?anthropic/", {"cache_marks": True}),
    ("", r"claude-3-(?:haiku|sonnet|opus)", {"max_output": 4_096}),
    ("", r"claude-3[-.]5", {"max_output": 8_192}),
    ("", r"claude-opus-4(?:[-.][01]\b|-2025|@|$)", {"max_output": 32_000}),
    (r"^messages (?!bedrock |vertex )", "", {"sampling_version": "2023-06-01"}),
    (r"^messages ", r"claude-(?:opus|sonnet|haiku)-4[-.]5", {"max_output": 64_000, "thinking": "enabled"}),
    (r"^messages ", rf"claude-opus-4[-.][78]\b|{_CLAUDE_5}", _omit(*SAMPLING) | {"thinking": "adaptive"}),
    (r"^messages ", _CLAUDE_5, {"default_cap": 128_000}),  # these think by default
    (r" (?:gemini|vertex) |\.(?:openai|anthropic|googleapis)\.com$", "", {"max_images": 100}),
    (r" azure |\.azure\.com$", "", {"max_images": 50}),
    (r"\.mistral\.ai$", "", {"max_images": 8}),
    (r"\.groq\.com$", "", {"max_images": 5}),
    ("", _TEXT_ONLY, {"max_images": 0}),
    (r"^responses (?:openai|azure) |^messages (?:anthropic|azure|bedrock|vertex) ", "", {"images_in_results": True}),
)

_UNSUPPORTED = (
    r"unsupported|not support|deprecated|not (?:permitted|allowed)|unknown|unrecognized|unexpected|extra_forbidden"
)
_CAP = r"max_(?:\w+_)?tokens"


def _refusal_pattern(field: str, more: str = "") -> str:
    """A pattern for an error that refuses `field` itself, not merely a value out of range."""
    words = f"{_UNSUPPORTED}|{more}" if more else _UNSUPPORTED
    return rf"\b(?:{field})\b[^;]{{0,60}}(?:{words})|(?:{words})[^;]{{0,60}}\b(?:{field})\b"


# A pattern for an error's message, and what it shows. A named group gives a number for the field of that name.
_REFUSALS: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"stream_?options|include_usage", _omit("stream_options")),
    (r"temperature\W+ and \W*top_p\W+ cannot both", _omit("top_p")),
    *(
        (_refusal_pattern(name, r"only be set to|only 1 is|(?:when|with) thinking|must be unset"), _omit(name))
        for name in SAMPLING
    ),
    (r"use \W?max_completion_tokens", {"cap_field": "max_completion_tokens"}),
    (r"unsupported parameter\W+max_tokens|max_tokens\W+ is not supported", {"cap_field": "max_completion_tokens"}),
    (r"(?:unknown|unrecognized|unsupported)[\w ]*\W+max_completion_tokens", {"cap_field": "max_tokens"}),
    (r"max_completion_tokens\W+extra inputs", {"cap_field": "max_tokens"}),
    (rf"{_CAP}: \d+ > (?P<max_output>\d+)", {}),
    (r"supports at most (?P<max_output>\d+) (?:completion|output) tokens", {}),
    (rf"{_CAP}.{{0,40}}\[1, ?(?P<max_output>\d+)\]", {}),
    (rf"{_CAP}.{{0,40}}(?:less than or equal to|at most|<=|not exceed)\W+(?P<max_output>\d+)", {}),
    (r"maximum tokens you requested exceeds the model limit of (?P<max_output>\d+)", {}),
    (r"\btools\W+(?:array too long.{0,40}maximum length|maximum number of items is) (?P<max_tools>\d+)", {}),
    (r"(?:at most|more than|maximum of) (?P<max_tools>\d+) (?:tools|function)", {}),
    (r"maximum tools limit.{0,80}maximum is (?P<max_tools>\d+)", {}),
    (
        r"role \W?user\W? after role \W?tool|roles? must alternate|alternate between"
        r"|user\W+ (?:\w+ ){0,3}follow.{0,20}tool",
        {"user_after_tool": False},
    ),
    (r"system (?:role|messages?) (?:is |are )?not supported|developer instruction is not", {"system_role": False}),
    (
        r"(?:call[_ ]id|tool_use\.id|tool_calls\W+\d+\W+id)\b.{0,300}(?:length|too long|must be a-z|match pattern)"
        r"|call ids should be alphanumeric",
        {"call_ids": _NINE_CHARACTERS},
    ),
    (
        r"reasoning_content.{0,60}(?:passed back|is missing|required)|missing \W?reasoning_content",
        {"reasoning": "required"},
    ),
    (_refusal_pattern("reasoning_content|reasoning_details|reasoning"), {"reasoning": "refused"}),
    (r"missing a \W?thought_signature", {"signed_calls": True}),
    (r"cache_control", {"cache_marks": False}),
    (_refusal_pattern(r"encrypted[_ ]content|(?<=['\"`.])include|(?<=: )include"), {"encrypted_reasoning": False}),
    (r"thinking\.type\.enabled\W+ is not supported", {"thinking": "adaptive"}),
    (r"adaptive(?: thinking|\W+) is not supported|input tag \W?adaptive", {"thinking": "enabled"}),
)

# The same, for a request that holds images. These must not match the refusal of one bad image.
_IMAGE_REFUSALS: tuple[tuple[str, dict[str, Any]], ...] = (
    (
        r"image inputs? (?:\w+ )?(?:is |are )?not (?:supported|enabled)|not an? (?:multi-?modal|vision) model"
        r"|(?:not|n't) support (?:the )?(?:image (?:inputs?|content)\b(?! (?:in|of|with|type))|images\.?$)"
        r"|(?:not|n't) support (?:vision|multi-?modal)"
        r"|endpoints found that support image|image_url\W+is only supported by certain|unknown variant \W?image_url"
        r"|data required for image input|content\W+must be a string|at most 0 image",
        {"image_cap": 0},
    ),
    (r"(?:at most|up to|maximum of) (?P<image_cap>\d+) image", {}),
    (r"number of images (?:\(|exceeds the maximum allowed of )(?P<image_cap>\d+)", {}),
    (r"too many images.{0,60}(?:> |max allowed is )(?P<image_cap>\d+)", {}),
    (r"image count \d+ exceeds limit (?P<image_cap>\d+)", {}),
    (
        r"output of tool call|(?:call_output|tool_result|\.output)\b.{0,80}\bstring",
        {"images_in_results": False},
    ),
)


def profile_for(protocol: str, provider: str, host: str, model: str) -> Profile:
    profile = Profile()
    for server, name, changes in _KNOWN:
        if re.search(server, f"{protocol} {provider} {host}") and re.search(name, model, re.IGNORECASE):
            profile = _changed(profile, changes)
    return profile


def adapted(profile: Profile, refusal: str, *, has_images: bool = False) -> Profile:
    """`profile` with whatever the server's error message asks for."""
    for pattern, changes in (*_REFUSALS, *(_IMAGE_REFUSALS if has_images else ())):
        if found := re.search(pattern, refusal, re.IGNORECASE):
            numbers = {field: int(digits) for field, digits in found.groupdict().items() if int(digits)}
            profile = _changed(profile, changes | numbers)
    return profile


def _changed(profile: Profile, changes: dict[str, Any]) -> Profile:
    return replace(profile, **changes | {"omitted": profile.omitted.union(changes.get("omitted", ()))})
