"""How much a model can read, from the table that genai-prices ships. No network."""

from __future__ import annotations

from ..config.modes import DEFAULT_WINDOW
from ..config.prices import listing_of
from .protocol import Model

OLLAMA_WINDOW = 4_096
"""Ollama's smallest default. It silently drops input past its window, so no overflow error would correct a guess."""


def context_window(model: Model) -> int:
    if own := getattr(model, "context_window", None):
        return own
    if model.name.startswith("ollama:"):
        return OLLAMA_WINDOW
    listing, (provider, _, name) = listing_of(model.name), model.name.partition(":")
    if provider in ("gemini", "vertex") and listing and not listing.context_window:
        # The table has the windows of Gemini's Pro models only in OpenRouter's listings.
        listing = listing_of(f"openrouter:google/{name.removeprefix('google/')}")
    return (listing and listing.context_window) or DEFAULT_WINDOW
