"""Recognises an error that says a request is too long, and reads the model's window from it.

Every server has its own wording, so this goes by shape: the message names the input, a size and an excess.
"""

from __future__ import annotations

import re

MAX_MESSAGE_CHARS = 4_000


def any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_CODE = any_of(
    r"context_?(?:length|window|size|limit)_?exceeded|exceeds?_context|context_overflow",
    r"(?:request|prompt|input)_too_(?:large|long)|too_many_(?:input_|prompt_)?tokens",
)
# These patterns read the output of `_normalize`.
_INPUT = any_of(r"\b(?:prompts?|inputs?|context|conversation|history|messages?|sequence|payload|ctx|request(?:ed)?)\b")
_TOO_LONG = any_of(
    r"\b(?:prompt|inputs?|context|conversation|history|messages?|request|payload)(?: body| entity| text| content)?"
    r"(?: is| was| are| has become)? too (?:long|large|big)",
    r"(?:reduce|shorten) (?:the |your )?(?:length|size|number) of (?:the |your )?(?:messages|prompt|input)",
    r"(?:reduce|shorten) (?:the |your )?(?:prompt|input|conversation)\b|too many (?:\w+ )?tokens",
    r"maximum (?:context|prompt|model|input|sequence) (?:length|size|window)|context length (?:is|of) only",
    r"context (?:\w+ )?(?:overflow|is full|exceeded)|out of context|range of input length",
    r"(?<!output )(?<!completion )tokens? limit (?:\w+ ){0,2}(?:exceeded|reached)",
    r"(?:input|prompt) token limit|prompt: expected maxLength|total text bytes|max bytes to request body",
    r"\b(?:prompt|input|conversation)\b.{0,30}(?:exceeds|past|beyond|more than) (?:what )?(?:the|this) model",
    r"context of \d+ tokens.{0,40}(?:prompt|input|request) (?:has|is|contains)|(?:prompt|输入).{0,8}超长",
)
_SIZE = any_of(r"\btokens?\b|\b(?:length|len|ctx|window)\b|(?:context|prompt|input|request|payload) (?:size|limit)")
_CONTEXT = any_of(r"context (?:length|window|size|limit)|model's context|max (?:model|seq) len|\bn ctx")
_EXCESS = any_of(
    r"exceed|overflow|surpass|too (?:long|large|big|many)|\b(?:over|above|beyond|past) (?:the|this|its|your|\d)",
    r"(?:longer|larger|greater|bigger|more|less|fewer) than|at most|up to \d|(?:not|n't|cannot) fit|\d (?:tokens )?>",
    r"\b(?:limit|maximum|max)\b.{0,40}\d.{0,40}\b(?:but|got|given|received|however)\b|limit (?:\w+ )?reached",
    r"<=|\d.{0,40}\b(?:but|while|whereas)\b.{0,60}\b(?:limit|maximum|max|only|context)\b",
)
_RATE = any_of(
    r"rate.?limit|throttl|too many requests|quota|\b[io]?tp[md]\b|(?:per |/)(?:sec|min|hour|day)|please wait"
)
_OTHER_SUBJECT = any_of(
    r"deadline|timed? ?out|\b(?:image|audio|video|pdf|schema|metadata|stop sequence|grammar|budget token)s?\b",
    r"\btools[\[.: ]+(?:\d|array)|[. ](?:id|key|name|description)\b[: ]+(?:string|must|should|is|exceeds|too)",
)
_CAP = r"(?:max(?:imum)? ?(?:new|output|completion) ?tokens|max ?tokens|maximum tokens (?:you|value)|output tokens)"
_OUTPUT = any_of(_CAP, r"completion tokens")
_OUTPUT_ASKED = any_of(
    r"(\d+) (?:tokens )?(?:in|for) the (?:completion|output)",
    r"(\d+) (?:output|max new) tokens",
    r"context limit: \d+ \+ (\d+)",
    rf"(?<!input and )(?<!input and maximum ){_CAP}(?: is too large| of| is)?[ :=(]+(\d+)",
)
# "Input should be" is how pydantic words a limit on any field.
_COUNTS_INPUT = any_of(r"\b(?:prompts?|inputs?(?! should be)|messages|conversation)\b")
_NO_ROOM = any_of(rf"{_CAP} must be at least 1, got -\d")  # vLLM, when it works out the cap itself
_WINDOW = any_of(
    r"\bn ctx\W+(\d+)",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"> (\d+) maximum",
    r"(\d+)[ -](?:token )?(?:maximum context|context (?:length|window|limit))",
    r"input length should be \[\d+, ?(\d+)",
    r"(?:must be <=|must have less than|cannot exceed|at most|up to) (\d{3,})",
    r"(?:(?:context|model|seq|(?:maximum|max|allowed) (?:prompt|input|sequence)) (?:length|len|size|window)"
    r"|tokens allowed|limit|maximum|max size)(?: is| of)?(?: only)?[ :=(]+(\d{3,})",
)


def _normalize(message: str) -> str:
    """One line, with identifiers as words, no quotes and no separators in numbers."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)|[`\"]|(?<!\w)'|'(?!s\b)", "", message[:MAX_MESSAGE_CHARS])
    return " ".join(text.replace("_", " ").split())


def _first_number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return (int(found[found.lastindex or 0][:12]) or None) if found else None


def stated_window(message: str) -> int | None:
    """The limit in tokens, where the message gives one."""
    text = _normalize(message)
    in_other_units = re.search(r"\d ?(?:bytes|characters|chars|[km]i?b)\b|(?:string|array) too long", text, re.I)
    return None if in_other_units else _first_number(_WINDOW, text)


def blames_output_cap(message: str) -> bool:
    """Whether `max_tokens` is too large by itself, so that no shorter input would help."""
    text = _normalize(message)
    asked, window = _first_number(_OUTPUT_ASKED, text), stated_window(message)
    if asked and window:
        return asked >= window
    return bool(_OUTPUT.search(text)) and not _COUNTS_INPUT.search(text) and not _NO_ROOM.search(text)


def is_overflow(message: str, codes: str) -> bool:
    text = _normalize(message)
    if _CODE.search(codes) or _CODE.search(message) or _NO_ROOM.search(text):
        return True
    if _RATE.search(text):
        return False
    if _CONTEXT.search(text) and _EXCESS.search(text):
        return True
    if _OTHER_SUBJECT.search(text) and not re.search(r"\d tokens|total tokens", text, re.I):
        return False
    about_input = _INPUT.search(text) or re.search(r"\btokens? (?:count|limit)|(?:total|number of) tokens", text, re.I)
    return bool(_TOO_LONG.search(text) or (about_input and _SIZE.search(text) and _EXCESS.search(text)))
