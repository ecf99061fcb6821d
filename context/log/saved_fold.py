"""A fold as a snapshot keeps it: what a step needs, and the lengths of what grows with the session."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...records import Attachment, JobStarted, Rewound
from .earlier_files import EarlierFiles, SavedFiles
from .fold import Fold, _Step
from .passages import SavedPassages
from .saved_view import SavedMessages, SavedView, restore_view, save_view
from .tail import Tail

_AS_THEY_ARE = (
    "position",
    "system_prompt",
    "state",
    "prompt",
    "seen",
    "window_tokens",
    "ceiling",
    "has_images",
    "checkpoints",
    "last_checkpoint",
    "_step",
    "_job",
)
_BY_LENGTH = ("history", "jobs", "_steering", "_effects")


@dataclass
class SavedFold:
    """The stored form of a `Fold`. Offloaded results' paths and the checkpoints' views are left to the log."""

    position: int
    system_prompt: str
    state: dict[str, Any]
    prompt: int | None
    seen: int
    window_tokens: int | None
    ceiling: int | None
    has_images: bool
    checkpoints: list[int]
    last_checkpoint: int
    step: _Step | None
    job: JobStarted
    lengths: dict[str, int]
    said: int
    decisions: set[int]
    view: SavedView
    sent: tuple[str, SavedMessages]
    files: SavedFiles
    passages: SavedPassages


def can_save(fold: Fold) -> bool:
    """Not while hooks may yet rewrite it, or while a rewind waits for its step's end and needs a checkpoint's view."""
    if fold.is_unchecked:
        return False
    return not (fold._step and any(isinstance(event, Rewound) for event in fold._step.deferred))


def save_fold(fold: Fold) -> SavedFold:
    """The result shares data with the fold, so encode it before the next event."""
    return SavedFold(
        **{name.lstrip("_"): getattr(fold, name) for name in _AS_THEY_ARE},
        lengths={name: len(getattr(fold, name)) for name in _BY_LENGTH},
        said=len(fold.said.items),
        decisions=fold.said.decisions,
        view=save_view(fold.view, fold.counts),
        sent=(fold.sent.instructions, SavedMessages.of(fold.sent.messages)),
        files=fold.earlier_files.save(fold.files, _images(fold)),
        passages=fold.passages.save(),
    )


def _images(fold: Fold) -> list[Attachment]:
    """Those in the view, and those of the results that will join it when an earlier call has finished."""
    results = fold._step.results.values() if fold._step else ()
    return [*fold.view.images, *(image for result in results for image in result.attachments)]


def restore_fold(fold: Fold, saved: SavedFold, earlier: Callable[[], Fold]) -> None:
    """Move a new fold to the snapshot. `earlier` gives the whole fold of the log up to there, and may block."""
    for name in _AS_THEY_ARE:
        setattr(fold, name, getattr(saved, name.lstrip("_")))
    for name in _BY_LENGTH:
        setattr(fold, name, Tail[Any](saved.lengths[name], lambda name=name: getattr(earlier(), name)))
    fold.earlier, fold._marks = earlier, {}
    fold.said.items, fold.said.decisions = Tail(saved.said, lambda: earlier().said.items), saved.decisions
    fold.view, counts = restore_view(saved.view)
    fold.counts.extend(counts)
    fold.sent.instructions, fold.sent.messages = saved.sent[0], tuple(saved.sent[1].restore())
    fold.earlier_files = EarlierFiles(saved.files, lambda: earlier().files)
    fold.passages.restore(saved.passages, lambda: earlier().passages)
