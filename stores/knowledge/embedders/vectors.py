"""Validating and normalising what a model returned."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .adapter import MAX_DIMENSIONS
from .errors import EmbedderUnavailable, Refused

Vectors = NDArray[np.float32]


def unit_rows(returned: Any, count: int) -> Vectors:
    """`count` rows of length one. A row of zeros stays as it is."""
    try:
        rows: NDArray[Any] = np.asarray(returned)
    except Exception:  # ragged lists raise ValueError, and a tensor on a GPU raises what it likes
        rows = np.empty(0)
    if rows.ndim != 2 or rows.dtype.kind not in "fiu":
        raise Refused("The embedding model did not return lists of numbers, all of one length.", permanent=True)
    if len(rows) != count:
        raise Refused(f"The embedding model returned {len(rows)} vectors for {count} texts.", permanent=True)
    if not 0 < rows.shape[1] <= MAX_DIMENSIONS:
        message = f"The embedding model's vectors have {rows.shape[1]:,} dimensions, not 1 to {MAX_DIMENSIONS:,}."
        raise EmbedderUnavailable(message, permanent=True)
    if not np.isfinite(rows := rows.astype(np.float64)).all():
        raise Refused("The embedding model returned a number that is not finite.", permanent=True)
    largest = np.abs(rows).max(axis=1, keepdims=True)
    rows /= np.where(largest, largest, 1)  # so that the squares neither overflow nor vanish
    return (rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)).astype(np.float32)
