"""`Embeddings`: vectors from any embedding model, by its name."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ....config.environment import environment
from ....records import ConfigError, InvalidInput, Usage
from ...loop_thread import PerProcess
from .adapter import DOCUMENTS, Purpose
from .errors import EmbedderUnavailable as EmbedderUnavailable
from .errors import Skipped, misconfigured

if TYPE_CHECKING:
    from ....config.settings import Settings
    from .fleet import Fleet, Ledger
    from .loaded import Bind, LoadedModel
    from .names import ModelName
    from .vectors import Vectors

_VARIABLE = "AIRWING_EMBEDDING_MODEL"
# Shared by all clients and stores, so that a process holds one copy of a model and learns of an outage once.
_models = PerProcess(dict[object, "LoadedModel"])


class Embeddings:
    """Turns texts into vectors of length one. Every method blocks, and is safe across threads and forks.

    Without `settings`, the environment is read as it is needed. numpy is loaded with the first model.
    """

    def __init__(
        self, settings: Settings | None = None, fleet: Fleet | None = None, ledger: Ledger | None = None
    ) -> None:
        self._given, self._fleet, self._ledger = settings, fleet, ledger
        self._tenant: str | None = None

    def paid_by(self, tenant: str | None) -> Embeddings:
        """The same, with remote calls counted as the tenant's, and refused once it has spent its `max_cost`."""
        embeddings = copy.copy(self)
        embeddings._tenant = tenant
        return embeddings

    @property
    def default(self) -> str | None:
        """The model that AIRWING_EMBEDDING_MODEL names."""
        if self._given:
            return (self._given.embedding_model or "").strip() or None
        return environment([_VARIABLE]).get(_VARIABLE, "").strip() or None  # whatever is wrong with other settings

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
            loaded, bind = self._model(model)
            loaded.check(bind)
        except EmbedderUnavailable as error:
            return error
        return None

    def embed(self, model: str, texts: Sequence[str], purpose: Purpose = DOCUMENTS) -> Vectors:
        """A row for each text. It is all zeros for a blank text, and for one that the model refuses."""
        loaded, bind = self._model(model)
        return loaded.embed(bind, texts, purpose)

    def embed_query(self, model: str, text: str) -> Vectors:
        """One vector, with short waits. Recent queries are cached."""
        loaded, bind = self._model(model)
        return loaded.embed_query(bind, text, self._tenant)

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

    def _model(self, model: str) -> tuple[LoadedModel, Bind]:
        from .custom import CustomModel
        from .local import LocalModel

        try:
            if (name := self._parse(model)).kind == "remote":
                return self._remote(name)
        except (InvalidInput, ConfigError) as error:
            raise misconfigured(error) from None
        load = LocalModel if name.kind == "local" else CustomModel
        return _shared(name, None, lambda: load(name.name)), lambda adapter: adapter

    def _remote(self, name: ModelName) -> tuple[LoadedModel, Bind]:
        from ....config.providers import PROVIDERS
        from .metered import Metered
        from .remote import RemoteModel

        named = (settings := self._settings).providers.get(name.provider)
        found = {} if named else environment(PROVIDERS[name.provider].variables)
        loaded = _shared(name, named or tuple(found.items()), lambda: RemoteModel(name, named, found))
        charge = self._tenant_charge()
        return loaded, lambda remote: Metered(remote, name, settings, self._fleet, charge)

    def _tenant_charge(self) -> Callable[[str, Usage], None] | None:
        """The cap is checked outside the model, whose record of failures all tenants share."""
        if not self._tenant or not self._ledger:
            return None
        if (tenant := self._ledger.read_blocking(self._tenant)).max_cost and tenant.cost >= tenant.max_cost:
            raise Skipped(f"The tenant has spent its ${tenant.max_cost:g} for this {tenant.period}.")
        return partial(self._ledger.charge, self._tenant)


def _shared(name: ModelName, address: Hashable, load: Callable[[], object]) -> LoadedModel:
    """The process's copy of a model. A changed key or address makes a new one."""
    from .loaded import LoadedModel

    models = _models.get()
    return models.get((name, address)) or models.setdefault((name, address), LoadedModel(str(name), load))
