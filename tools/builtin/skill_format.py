"""Reads a SKILL.md of the Agent Skills format (agentskills.io): YAML front matter, and then instructions."""

from __future__ import annotations

import json
import re
from typing import NamedTuple, cast

from ...records import InvalidInput
from ...records.bounds import check_name
from ...records.codec import clean_text

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 4_096
"""The format allows 1,024, but published skills exceed that."""
MAX_FRONT_MATTER_CHARS = 64_000

_OPENING = re.compile(r"\s*---[^\S\n]*\n")
_CLOSING = re.compile(r"^---[^\S\n]*$", re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[^\S\n]*:(.*(?:\n(?:(?:[^\S\n]|- ).*|$))*)", re.MULTILINE)
_YAML_OPENERS = tuple("\"'|>[{#")
_HIDDEN = "disable-model-invocation"


class SkillFile(NamedTuple):
    """What a SKILL.md says."""

    name: str
    description: str
    body: str
    hidden: bool
    """Its author does not want a model to choose it."""


def parse_skill(text: str) -> SkillFile:
    """Raises InvalidInput, with the cause."""
    if not (opening := _OPENING.match(text)):
        raise InvalidInput("It must begin with a line `---`, then `name:` and `description:`, and another `---`.")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise InvalidInput("Its front matter has no closing line `---`.")
    if closing.start() > MAX_FRONT_MATTER_CHARS:
        raise InvalidInput(f"Its front matter is over the limit of {MAX_FRONT_MATTER_CHARS:,} characters.")
    # The lines before the front matter are kept as empty ones, so that an error has the file's line number.
    fields = _load("\n" * opening[0].count("\n") + text[opening.end() : closing.start()])
    return SkillFile(
        check_name("name", _text(fields, "name"), MAX_NAME_CHARS),
        check_name("description", _text(fields, "description"), MAX_DESCRIPTION_CHARS),
        text[closing.end() :].strip(),
        str(fields.get(_HIDDEN)).lower() == "true",
    )


def _load(front_matter: str) -> dict[str, object]:
    import yaml

    try:
        # The base loader makes no objects, and leaves `name: 2024` and `name: no` as text.
        fields: object = yaml.load(_FIELD.sub(_as_meant, front_matter), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        where = f", at line {mark.line + 1}" if mark else ""
        raise InvalidInput(f"Its front matter is not YAML{where}: {error.problem}. Try quoting the value.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InvalidInput(f"Its front matter is not YAML: {str(error).splitlines()[0]}.") from None
    if not isinstance(fields, dict | None):
        raise InvalidInput("Its front matter must be lines of `field: value`.")
    return cast("dict[str, object]", fields or {})


def _as_meant(field: re.Match[str]) -> str:
    """One field as valid YAML, on as many lines. Skills are written for clients that read front matter loosely."""
    key, value, lines = field[1].lower(), field[2], "\n" * field[2].count("\n")
    if key not in ("name", "description", _HIDDEN):
        return lines  # a field that is not used cannot fail, such as `argument-hint: [from] [to]`
    if key == "description" and not value.strip().startswith(_YAML_OPENERS):
        # Unquoted, ": " is an error and " #" silently ends the text.
        return f"{key}: {json.dumps(' '.join(value.split()), ensure_ascii=False)}{lines}"
    return f"{key}: {value.lstrip(' ').lstrip(chr(9))}"


def _text(fields: dict[str, object], key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise InvalidInput(f"Its `{key}` must be text. Put it in quotes.")
    if not value.strip():
        raise InvalidInput(f"Its front matter has no `{key}`. Add one.")
    return " ".join(clean_text(value).split())
