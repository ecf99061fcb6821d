"""`Embeddings`: vectors from any embedding model, by its name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ....records import ConfigError, InvalidInput
from ...loop_thread import PerProcess
from .errors import EmbedderUnavailable as EmbedderUnavailable

if TYPE_CHECKING:
    from ....config.settings import Settings
    from .adapter import Adapter
    from .fleet import Fleet
    from .loaded import LoadedModel
    from .names import ModelName
    from .vectors import Vectors

# Shared by all clients and stores, so that a process holds one copy of a model and learns of an outage once.
_models = PerProcess(dict[object, "LoadedModel"])


class Embeddings:
    """Turns texts into vectors of length one. Every method blocks, and is safe across threads and forks.

    Without `settings`, the environment is read as it is needed. numpy is loaded with the first model.
    """

    def __init__(self, settings: Settings | None = None, fleet: Fleet | None = None) -> None:
        self._given, self._fleet = settings, fleet

    @property
    def default(self) -> str | None:
        """The model that AIRWING_EMBEDDING_MODEL names."""
        if self._given:
            return (self._given.embedding_model or "").strip() or None
        from ....config.environment import variable

        return variable("AIRWING_EMBEDDING_MODEL").strip() or None

    def canonical(self, model: str) -> str:
        """The name as `check` returns it, without trying the model. Raises InvalidInput."""
        return str(self._parse(model))

    def check(self, model: str) -> str:
        """Try the model once, and return its canonical name. Raises only for a model that waiting will not fix."""
        name = self.canonical(model)
        if (error := self.failure(name)) and error.permanent:
            raise ConfigError(f"Cannot embed with {name}. {error.explained()}")
        return name

    def failure(self, model: str) -> EmbedderUnavailable | None:
        """Try the model once, and return what went wrong."""
        try:
            self._model(model).check()
        except EmbedderUnavailable as error:
            return error
        return None

    def embed(self, model: str, texts: Sequence[str]) -> Vectors:
        """A row for each text. It is all zeros for a blank text, and for one that the model refuses."""
        return self._model(model).embed(texts)

    def embed_query(self, model: str, text: str) -> Vectors:
        """One vector, with short waits. Recent queries are cached."""
        return self._model(model).embed_query(text)

    def is_remote(self, model: str) -> bool:
        try:
            return self._parse(model).kind == "remote"
        except (InvalidInput, ConfigError):
            return False

    @property
    def _settings(self) -> Settings:
        from ....config.settings import load_settings

        return self._given or load_settings()

    def _parse(self, model: str) -> ModelName:
        from .names import parse_name

        return parse_name(model, lambda: self._settings.providers)

    def _model(self, model: str) -> LoadedModel:
        from .loaded import LoadedModel

        try:
            name = self._parse(model)
        except (InvalidInput, ConfigError) as error:
            message = "The embedding model is not set up correctly."
            raise EmbedderUnavailable(message, permanent=True, detail=str(error)) from None
        models = _models.get()
        return models.get(name) or models.setdefault(name, LoadedModel(str(name), lambda: _load(name)))


def forget_models() -> None:
    """Drop this process's models, with their failures and cached queries."""
    _models.get().clear()


def _load(name: ModelName) -> Adapter:
    from .custom import CustomModel
    from .local import LocalModel

    return LocalModel(name.name) if name.kind == "local" else CustomModel(name.name)
