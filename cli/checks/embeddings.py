"""Whether the embedding model works, if one is set."""

from collections.abc import Iterator

from ...config.prices import priced
from ...config.settings import Settings
from ...records import Usage
from ...stores.knowledge.embedders.service import Embeddings
from .finding import Finding


def check_embeddings(settings: Settings, request: bool) -> Iterator[Finding]:
    if not (given := (embeddings := Embeddings(settings)).default):
        return
    name = embeddings.canonical(given)
    if not request:
        yield Finding("embeddings", "unknown", f"{name} is a valid name. The model was not loaded or called.")
    elif error := embeddings.failure(name):
        status = "warn" if error.kind == "rate_limited" else "fail"
        yield Finding("embeddings", status, f"{name}: {error.explained()}")
    else:
        dimensions = embeddings.embed(name, [""]).shape[1]
        yield Finding("embeddings", "ok", f"{name} gives vectors of {dimensions:,} dimensions.")
    if not embeddings.is_remote(name):
        return
    if (cost := priced(name, Usage(input_tokens=1_000), settings.prices).cost) is None:
        yield Finding("price", "warn", f"{name} has no known price, so cost limits leave it out. Set AIRWING_PRICES.")
    else:
        yield Finding("price", "ok", f"{name}: ${cost * 1e3:g} per million tokens.")
