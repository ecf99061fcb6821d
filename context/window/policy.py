"""The window policy: the masks and the summary that bring a view back under its limit, cheapest first.

Each edit breaks the provider's prompt cache, so the policy waits until the view is full and then frees much at once.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from ...records import AssistantMessage, Event, ModelError, UserMessage
from ...records.context_events import Maskable, Masked
from ..log.fold import Fold
from ..log.view import ViewEntry, masked, tokens_of
from ..tokens import MAX_CHARS_PER_TOKEN, largest
from .budget import Budget
from .image_masks import ViewImage, ViewImages, first_to_free, mask_for_room, tokens_in
from .summary import Summariser, write_summary
from .user_quotes import UserQuotes

# Shares of the room that the instructions and the tools leave for messages.
MASK_DOWN_TO = 1 / 3
ENOUGH = 2 / 3
RECENT = 1 / 4
SUMMARY = 1 / 6
PROMPT_IMAGES = 1 / 4
UNSEEN_IMAGES = 1 / 2
USER_MESSAGES = 1 / 10
QUOTES = 1 / 6
"""For the quotes of the user's other messages. This one is a share of what the current prompt leaves of the room."""

MIN_QUOTE_TOKENS = 250
MAX_QUOTE_TOKENS = 16_000
MAX_MASKS = 32
"""How many ranges one round masks. Each is an event, and costs a pass over the view."""
MAX_SUMMARY_TOKENS = 3_000
MIN_SUMMARY_TOKENS = 60
KEPT_CHARS = 200
"""What stays of a masked argument, and the least that is worth showing of anything that the model has not read."""
_CUT_ORDER: tuple[Maskable, ...] = ("arguments", "replies", "results", "messages")


class Shrinker:
    """Plans one round of edits, on a view of its own. The fold changes only when the events are applied."""

    def __init__(self, fold: Fold, budget: Budget) -> None:
        self._view, self._prompt, self._seen = fold.view, fold.prompt, fold.seen
        self._said, self._history = fold.said, fold.history
        self._next_index = len(fold.history)
        self._budget, self._room = budget, budget.room
        self._summary_tokens = max(MIN_SUMMARY_TOKENS, min(int(self._room * SUMMARY), MAX_SUMMARY_TOKENS))
        self._events: list[Event] = []

    async def plan(self, summarise: Summariser, max_images: int) -> list[Event]:
        fitted = self._budget.fits(self._view)
        self._mask_images(self._images().past_limits(max_images))
        if self._events and (fitted or not self._exceeds()):
            return self._events
        if self._room <= 0:
            raise self._overflow()
        await asyncio.to_thread(self._mask_old)
        if self._exceeds(ENOUGH):
            quotes = self._quotes()
            if stop := await asyncio.to_thread(self._summary_stop, quotes):
                await self._summarise(stop, quotes, summarise)
        if self._exceeds():
            await asyncio.to_thread(self._cut_new)
        if self._exceeds():
            raise self._overflow()
        return self._events

    def _exceeds(self, share: float = 1) -> bool:
        return self._view.tokens() > self._room * share

    def _mask_old(self) -> None:
        self._mask_old_images()
        self._mask_oldest("results", 0, self._last_step())
        if self._exceeds(ENOUGH):
            self._mask_oldest("arguments", KEPT_CHARS, len(self._view))
        if self._exceeds(ENOUGH) and "read_file" in self._budget.readers:
            images = self._images().of_prompt
            self._mask_images(first_to_free(images, tokens_in(images) - self._room * PROMPT_IMAGES))

    def _images(self) -> ViewImages:
        return ViewImages(self._view, self._prompt, self._seen)

    def _mask_old_images(self) -> None:
        """Mask the images as far as the old results will be masked, so that both give way in order of age."""
        images, mask = self._images().old, self._mask("results", 0)
        excess, stop = self._view.tokens() - self._room * MASK_DOWN_TO, 0
        for entry in self._view.entries if images else ():
            if excess <= 0:
                break
            excess -= entry.tokens - masked(entry, mask, self._prompt).tokens
            excess -= tokens_in(each for each in images if each.position == stop)
            stop += 1
        self._mask_images([each for each in images if each.position < stop])

    def _mask_images(self, images: Sequence[ViewImage]) -> None:
        if images:
            self._view, mask = mask_for_room(self._view, images, self._budget)
            self._events.append(mask)

    def _cut_images(self, unseen_share: float) -> None:
        """Mask no more images than it takes: those that were seen, and then the last of the others, down to a share."""
        while self._exceeds():  # again, since the stubs take some room too
            images = self._images()
            unseen = first_to_free(images.unseen[::-1], tokens_in(images.unseen) - self._room * unseen_share)
            if not (spare := [*images.old, *images.of_prompt, *unseen]):
                return
            self._mask_images(first_to_free(spare, self._view.tokens() - self._room))

    def _last_step(self) -> int:
        """The position of the first unread message or, if that is a result, of the reply that made the call."""
        entries, start = self._view.entries, len(self._view)
        while start and entries[start - 1].index >= self._seen and entries[start - 1].kind != "summary":
            start -= 1
        while 0 < start < len(entries) and entries[start].kind == "result":
            start -= 1
        return start

    def _mask_oldest(self, what: Maskable, keep_chars: int, end: int) -> None:
        """Mask in ranges around the user's answers and denials. Those stay until a summary quotes them."""
        mask, excess = self._mask(what, keep_chars), self._view.tokens() - self._room * MASK_DOWN_TO
        start, stops = 0, dict[int, int]()
        for position, entry in enumerate(self._view.entries[:end]):
            if excess <= 0 or (len(stops) == MAX_MASKS and start not in stops):
                break
            if (stub := masked(entry, mask, self._prompt)) is entry:
                continue
            if entry.index in self._said.decisions:
                start = position + 1
            else:
                stops[start], excess = position + 1, excess - (entry.tokens - stub.tokens)
        for start, stop in stops.items():
            self._apply(replace(mask, start=start, stop=stop))

    def _quotes(self) -> UserQuotes:
        left = self._room - tokens_of(entry for entry in self._view.entries if entry.index == self._prompt)
        tokens = min(max(int(left * QUOTES), MIN_QUOTE_TOKENS), MAX_QUOTE_TOKENS, left // 3)
        return UserQuotes(self._said, self._prompt, self._budget.readers, tokens)

    def _summary_stop(self, quotes: UserQuotes) -> int:
        """How many of the first messages to summarise: none where that frees too little to pay for itself."""
        entries, stop = self._view.entries, self._last_step()
        recent, added = tokens_of(entries[stop:]), self._summary_tokens + quotes.most_tokens()
        spare = self._room - added - tokens_of(entries[position] for position in self._kept(stop))
        for position in reversed(range(stop)):
            recent += entries[position].tokens
            if recent > min(self._room * RECENT, spare):
                break
            if entries[position].kind != "result":
                stop = position
        kept = tokens_of(entries[position] for position in self._kept(stop))
        freed = tokens_of(entries[:stop]) - kept - added
        if not self._exceeds():
            return stop if freed >= self._room * SUMMARY else 0
        if tokens_of(map(self._shortest, entries)) - max(0, self._freed_after_cuts(stop, kept)) > self._room:
            others = tokens_of(entry for entry in entries if entry.index != self._prompt)
            if others > self._summary_tokens:  # not even the last step's stubs fit
                return len(entries)
        return stop if freed > 0 or self._freed_after_cuts(stop, kept) > 0 else 0

    def _freed_after_cuts(self, stop: int, kept: int) -> int:
        return tokens_of(map(self._shortest, self._view.entries[:stop])) - kept - self._summary_tokens

    def _shortest(self, entry: ViewEntry) -> ViewEntry:
        """The entry, cut to the shortest form that is still useful."""
        if not isinstance(entry.shown, AssistantMessage) and entry.shown.attachments:
            entry = replace(entry, shown=replace(entry.shown, attachments=()))
        for what in _CUT_ORDER:
            entry = masked(entry, self._mask(what, KEPT_CHARS), self._prompt)
        return entry

    def _kept(self, stop: int) -> tuple[int, ...]:
        """The positions that a summary keeps verbatim: the prompt, and the user's latest messages after it."""
        kept: list[int] = []
        spare = self._room * USER_MESSAGES
        for position, entry in reversed(list(enumerate(self._view.entries[:stop]))):
            if entry.index == self._prompt:
                kept.append(position)
            elif entry.kind == "user" and entry.index > (self._prompt or 0) and entry.tokens <= spare:
                kept.append(position)
                spare -= entry.tokens
        return tuple(reversed(kept))

    async def _summarise(self, stop: int, quotes: UserQuotes, summarise: Summariser) -> None:
        old = await asyncio.to_thread(self._in_full, self._view.entries[:stop])
        event = await write_summary(old, self._summary_tokens, self._budget, summarise)
        entries, before, kept = self._view.entries, self._budget.used(self._view), self._kept(stop)
        staying = (*(entries[position] for position in kept), *entries[stop:])
        in_view = {entry.index for entry in staying if self._is_from_user(entry)}
        quoted = await asyncio.to_thread(quotes.render, in_view)
        event = replace(event, content=event.content + quoted, quote_chars=len(quoted))
        message = UserMessage(event.content)
        self._view = self._view.summarised(stop, kept, ViewEntry(self._next_index, "summary", message, message))
        self._events.append(replace(event, kept=kept, tokens_before=before, tokens_after=self._budget.used(self._view)))

    def _in_full(self, entries: Sequence[ViewEntry]) -> list[ViewEntry]:
        """Blocks, since what a mask hid before the snapshot is only in the log."""
        return [
            each if each.whole is each.shown else replace(each, whole=self._history[each.index]) for each in entries
        ]

    def _is_from_user(self, entry: ViewEntry) -> bool:
        return entry.kind in ("prompt", "user") or entry.index in self._said.decisions

    def _cut_new(self) -> None:
        """The last resort: cut the longest parts of each kind to one length, and no more than it takes."""
        self._cut_images(UNSEEN_IMAGES)
        for what in _CUT_ORDER:
            self._cut(what, KEPT_CHARS)
        self._cut_images(0)
        for what in _CUT_ORDER:
            self._cut(what, 0)
        self._cut("prompt", KEPT_CHARS)

    def _cut(self, what: Maskable, min_chars: int) -> None:
        def fits(chars: int) -> bool:
            return self._view.masked(self._mask(what, chars), self._prompt).tokens() <= self._room

        if self._exceeds():
            chars = largest(self._room * MAX_CHARS_PER_TOKEN, fits) if fits(min_chars) else 0
            self._apply(self._mask(what, chars if chars > min_chars else min_chars))

    def _mask(self, what: Maskable, keep_chars: int) -> Masked:
        return Masked(what=what, stop=len(self._view), keep_chars=keep_chars, readers=self._budget.readers)

    def _apply(self, mask: Masked) -> None:
        old, new = self._view, self._view.masked(mask, self._prompt)
        if new.tokens() < old.tokens():
            changed = [at for at, entry in enumerate(new.entries) if entry is not old.entries[at]]
            mask = replace(mask, start=changed[0], stop=changed[-1] + 1, count=len(changed))
            self._events.append(
                replace(mask, tokens_before=self._budget.used(old), tokens_after=self._budget.used(new))
            )
            self._view = new

    def _overflow(self) -> ModelError:
        budget = self._budget
        return ModelError(
            f"The request cannot be made to fit: the instructions and tools take about {budget.fixed:,} tokens and the "
            f"shortest form of the messages {self._view.tokens():,}, of {budget.capacity:,} that it may take in a "
            f"window of {budget.window:,}. Shorten the instructions, bind fewer tools, or use a model with a larger "
            "window.",
            "overflow",
        )
