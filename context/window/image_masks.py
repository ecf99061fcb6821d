"""Which images leave the view: for room, for a request's limits, or to find one that a provider refuses."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ...records import Attachment
from ...records.messages import MAX_IMAGE_BYTES_PER_REQUEST
from ..log.view import WorkingView
from ..tokens import image_tokens

MAX_SUSPECTS = 6
"""Up to this many images are left out one at a time, to find the one that was refused."""


class Shown(NamedTuple):
    """An image of the view."""

    number: int
    """Its place among the view's images, by which a mask names it."""
    position: int
    """Its message's place in the view."""
    image: Attachment


class ViewImages:
    """A view's images, in the groups that give way one after another."""

    def __init__(self, view: WorkingView, prompt: int | None, seen: int) -> None:
        self.all: list[Shown] = []
        self.old: list[Shown] = []
        self.of_prompt: list[Shown] = []
        """The current prompt's, once the model has seen them."""
        self.unseen: list[Shown] = []
        for position, entry in enumerate(view.entries):
            group = self.unseen if entry.index >= seen else self.of_prompt if entry.index == prompt else self.old
            for image in entry.shown.attachments:
                self.all.append(shown := Shown(len(self.all), position, image))
                group.append(shown)

    def past_limits(self, max_images: int) -> list[Shown]:
        """Those to mask so that a request can hold the rest. It frees half, since each mask breaks the prompt cache."""

        def load(images: Collection[Shown]) -> float:
            return max(len(images) / max_images, sum(each.image.size for each in images) / MAX_IMAGE_BYTES_PER_REQUEST)

        kept = set(self.all)
        for group, down_to in ((self.old, 1 / 2), (self.of_prompt, 1 / 2), (self.unseen[::-1], 1)):
            for each in group if load(kept) > 1 else ():
                kept.remove(each)
                if load(kept) <= down_to:
                    break
        return sorted(set(self.all) - kept)

    def suspects(self, *, singly: bool) -> Iterator[list[Shown]]:
        """The sets of images to leave out of a refused request, the smallest first."""
        likely = self.unseen or self.all
        if singly and 1 < len(likely) <= MAX_SUSPECTS:
            yield from ([each] for each in likely)
        if len(likely) < len(self.all):
            yield likely
        yield self.all


def tokens_in(images: Iterable[Shown]) -> int:
    return sum(image_tokens(each.image) for each in images)


def first_to_free(images: Iterable[Shown], tokens: float) -> list[Shown]:
    """The fewest of these, in order, that take at least `tokens`; or all of them."""
    chosen: list[Shown] = []
    for each in images:
        if tokens <= 0:
            break
        chosen.append(each)
        tokens -= image_tokens(each.image)
    return chosen
