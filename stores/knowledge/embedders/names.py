"""The names of embedding models: `local:SOURCE`, `PROVIDER:NAME` or a dotted path."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from ....config.settings import BUILT_IN_PROVIDERS
from ....records import InvalidInput

MAX_NAME_CHARS = 500
COMPATIBLE_PROVIDERS = ("openai", "openai-chat", "gemini", "ollama", "openrouter")

_DOTTED_PATH = re.compile(r"\w+(\.\w+)*[.:]\w+|.+\.py:\w+")
_FORMS = "Write local:REPO_OR_FOLDER, openai:NAME, ENDPOINT:NAME, or the dotted path of an Embedder."


class ModelName(NamedTuple):
    """A parsed name. `str` gives its canonical form, which means the same on every machine."""

    kind: Literal["local", "remote", "custom"]
    provider: str
    name: str

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}" if self.provider else self.name


def parse_name(model: object, endpoints: Callable[[], Collection[str]]) -> ModelName:
    """`endpoints` gives the names in AIRWING_PROVIDERS. It is called only if `model` could name one."""
    if not isinstance(model, str) or len(model) > MAX_NAME_CHARS or not (model := model.strip()).isprintable():
        raise InvalidInput(f"An embedding model's name is one line of up to {MAX_NAME_CHARS} characters. {_FORMS}")
    provider, _, name = model.partition(":")
    provider, name = provider.strip().lower(), name.strip()
    if name and provider in COMPATIBLE_PROVIDERS:
        return ModelName("remote", "openai" if provider == "openai-chat" else provider, name)
    if name and provider in BUILT_IN_PROVIDERS:
        advice = "Name an OpenAI-compatible endpoint in AIRWING_PROVIDERS, or write an Embedder."
        raise InvalidInput(f"'{provider}:' does not serve embedding models. {advice}")
    if name and provider == "local":
        return ModelName("local", provider, _local_source(name))
    if name and "." not in provider and provider in endpoints():
        return ModelName("remote", provider, name)
    if _DOTTED_PATH.fullmatch(model):
        return ModelName("custom", "", model if ":" in model else ":".join(model.rsplit(".", 1)))
    raise InvalidInput(f"{model!r:.80} names no embedding model. {_FORMS}")


def is_folder(source: str) -> bool:
    return source.startswith((".", "/", "~"))


def _local_source(source: str) -> str:
    """A folder is marked as one, so that a machine which lacks it does not download a repository of that name."""
    if not is_folder(source) and os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises for a long name)
        source = f"./{source}"
    return source.rstrip("/") or source
