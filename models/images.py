"""How many images a model takes, and the request for a model that takes fewer than it holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..records.messages import AssistantMessage, ModelRequest, RunItem, UserMessage, names_of
from .protocol import Model


def max_images(model: Model, given: Mapping[str, int]) -> int | None:
    """The most images in one request: by `AIRWING_MAX_IMAGES`, or else by the model. None if neither says."""
    for name, most in given.items():
        if name.lower() == model.name.lower():
            return most
    return getattr(model, "max_images", None)


def limit_images(request: ModelRequest, most: int | None) -> ModelRequest:
    """The request with only its last `most` images, and a line in place of the others.

    With None, the model may not read attachments at all. It gets every image, and a line for that case.
    """
    if not request.images:
        return request
    excess = sum(len(item.attachments) for item in request.messages) - (most or 0)
    if excess <= 0:
        return request
    messages: list[RunItem] = []
    for item in request.messages:
        if isinstance(item, AssistantMessage) or not item.attachments or excess <= 0:
            messages.append(item)
            continue
        left_out, kept = item.attachments[:excess], item.attachments[excess:]
        excess -= len(left_out)
        note, kept = _note(names_of(left_out), most), item.attachments if most is None else kept
        if isinstance(item, UserMessage):  # the prompt stays as its author wrote it
            messages += [replace(item, attachments=kept), UserMessage(note, notice=True)]
        else:
            messages.append(replace(item, content=f"{item.content}\n{note}".lstrip(), attachments=kept))
    shown = {image for item in messages for image in item.attachments}
    images = {image: data for image, data in request.images.items() if image in shown}
    return replace(request, messages=messages, images=images)


def _note(names: str, most: int | None) -> str:
    if most is None:
        return f"[Attached: {names}. If no image came with this text, you cannot see it: say so, and do not guess.]"
    if most:
        return f"[Not shown, since you can see only {most} at a time: {names}.]"
    return f"[You cannot see images, so this is not shown: {names}. Say so where it matters, and do not guess.]"
