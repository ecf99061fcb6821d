"""The files of a local model, in a folder or in the Hugging Face hub's cache."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from ....records import ConfigError
from .errors import EmbedderUnavailable, describe
from .names import is_folder

_WEIGHTS = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
_SMALL_FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "*_Pooling/config.json",
]


def model_folder(source: str) -> Path:
    """The folder of the model's files. A model from the hub is downloaded unless the cache has all of it."""
    if is_folder(source):
        if not (folder := Path(source).expanduser()).is_dir():
            raise ConfigError(f"There is no folder {folder.absolute()}.")
        return folder
    errors = import_extra("huggingface_hub.errors")
    with suppress(Exception):
        return _snapshot(source, cached=True)
    try:
        return _snapshot(source, cached=False)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError) as error:
        advice = "Check its name, and HF_TOKEN if it is private. Begin a folder's name with ./ or /."
        message = "The embedding model is not on the Hugging Face hub."
        raise EmbedderUnavailable(message, permanent=True, detail=advice) from error
    except ConfigError:
        raise
    except Exception as error:
        raise EmbedderUnavailable("The embedding model could not be downloaded.", detail=describe(error)) from error


def weights_name(exists: Callable[[str], bool]) -> str:
    if name := next(filter(exists, _WEIGHTS), None):
        return name
    raise ConfigError("It has no model.onnx or onnx/model.onnx. Use an ONNX export of the model.")


def read_json(folder: Path, name: str, kind: type[Any] = dict) -> Any:
    """The file's content, or an empty one if there is no such file."""
    if not (path := folder / name).is_file():
        return kind()
    with suppress(ValueError):
        if isinstance(content := json.loads(path.read_bytes()), kind):
            return content
    raise ConfigError(f"Its {name} is not valid.")


def import_extra(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        message = "A 'local:' embedding model needs Airwing's extra `embeddings`."
        advice = "Add [embeddings] to what you installed Airwing from, as in `pip install '.[embeddings]'`."
        raise EmbedderUnavailable(message, permanent=True, detail=advice) from None


def _snapshot(source: str, *, cached: bool) -> Path:
    hub, (repository, _, revision) = import_extra("huggingface_hub"), source.partition("@")

    def download(patterns: list[str]) -> Path:
        options = {"revision": revision or None, "local_files_only": cached, "tqdm_class": _no_progress_bar()}
        return Path(hub.snapshot_download(repository, allow_patterns=patterns, **options))

    folder = download(_SMALL_FILES)  # this also caches the list of the repository's files
    try:
        listed = {file.path for file in hub.get_cached_repo_tree(repository, revision=folder.name)}
    except hub.errors.CachedRepoTreeNotFoundError:  # another program filled the cache, and may have left files out
        if cached or not any((folder / name).is_file() for name in _WEIGHTS):
            raise
        return folder  # the hub is down, so use the files that are cached
    weights = weights_name(listed.__contains__)
    return download([*_SMALL_FILES, weights, f"{weights}?data*"])  # a large model keeps its tensors in further files


def _no_progress_bar() -> type[Any]:
    """The hub's own switch is global, and would also hide the application's bars."""
    tqdm = import_extra("tqdm").tqdm

    def start(self: Any, *args: Any, **options: Any) -> None:
        tqdm.__init__(self, *args, **options | {"disable": True})

    return type("NoProgressBar", (tqdm,), {"__init__": start})
