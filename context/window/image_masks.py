"""Which images leave the view: for room, for a request's limits, or to find one that a provider refuses."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ...records import Attachment, ImagesMasked
from ...records.messages import MAX_IMAGE_BYTES_PER_REQUEST
from ..log.view import WorkingView
from ..tokens import image_tokens
from .budget import Budget

MAX_SUSPECTS = 6
"""Up to this many images are left out one at a time, to find the one that was refused."""


class ViewImage(NamedTuple):
    """An image of the view."""

    number: int
    """Its place among the view's images, by which a mask names it."""
    position: int
    """Its message's place in the view."""
    image: Attachment


class ViewImages:
    """A view's images, in the groups that give way one after another."""

    def __init__(self, view: WorkingView, prompt: int | None, seen: int) -> None:
        self.all: list[ViewImage] = []
        self.old: list[ViewImage] = []
        self.of_prompt: list[ViewImage] = []
        """The current prompt's, once the model has seen them."""
        self.unseen: list[ViewImage] = []
        for position, entry in enumerate(view.entries):
            group = self.unseen if entry.index >= seen else self.of_prompt if entry.index == prompt else self.old
            for image in entry.shown.attachments:
                self.all.append(shown := ViewImage(len(self.all), position, image))
                group.append(shown)

    def past_limits(self, max_images: int) -> list[ViewImage]:
        """Those to mask so that a request can hold the rest. It frees half, since each mask breaks the prompt cache."""

        def load(images: Collection[ViewImage]) -> float:
            return max(len(images) / max_images, sum(each.image.size for each in images) / MAX_IMAGE_BYTES_PER_REQUEST)

        kept = set(self.all)
        for group, down_to in ((self.old, 1 / 2), (self.of_prompt, 1 / 2), (self.unseen[::-1], 1)):
            for each in group if load(kept) > 1 else ():
                kept.remove(each)
                if load(kept) <= down_to:
                    break
        return sorted(set(self.all) - kept)

    def suspects(self, *, singly: bool) -> Iterator[list[ViewImage]]:
        """The sets of images to leave out of a refused request, the smallest first."""
        likely = self.unseen or self.all
        if singly and 1 < len(likely) <= MAX_SUSPECTS:
            yield from ([each] for each in likely)
        if len(likely) < len(self.all):
            yield likely
        yield self.all


def mask_for_room(view: WorkingView, images: Iterable[ViewImage], budget: Budget) -> tuple[WorkingView, ImagesMasked]:
    """The view without these images, and the event that records the change."""
    numbers = tuple(sorted(each.number for each in images))
    mask = ImagesMasked(images=numbers, readable="read_file" in budget.readers, tokens_before=budget.used(view))
    masked = view.without_images(mask)
    return masked, replace(mask, tokens_after=budget.used(masked))


def tokens_in(images: Iterable[ViewImage]) -> int:
    return sum(image_tokens(each.image) for each in images)


def first_to_free(images: Iterable[ViewImage], tokens: float) -> list[ViewImage]:
    """The fewest of these, in order, that take at least `tokens`; or all of them."""
    chosen: list[ViewImage] = []
    for each in images:
        if tokens <= 0:
            break
        chosen.append(each)
        tokens -= image_tokens(each.image)
    return chosen
