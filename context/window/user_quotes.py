"""The quotes of the user's messages that follow a summary, so that a rule does not depend on the summary's writer.

They are chosen anew from the whole log for each summary, so they do not wear away from one summary to the next.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...records.codec import clean_text
from ..log.said import SHORTEST_CHARS, Rank, Said, SaidLog
from ..tokens import MAX_CHARS_PER_TOKEN, as_json, largest, text_tokens

_OPENING = (
    "\n\n[The user's own words from those messages, oldest first. Earlier tasks are past: do not do them again. "
    "Rules and preferences still hold, unless changed later.]"
)
_MAX_MISFITS = 8
"""How many messages of a rank may be passed over as too long, in search of shorter ones."""


class UserQuotes:
    """Chooses and renders quotes that take at most `tokens`. The work is bounded by `tokens`, not by the session."""

    def __init__(self, log: SaidLog, prompt: int | None, readers: Collection[str], tokens: int) -> None:
        self._log, self._prompt, self._readers = log, prompt or 0, readers
        self._frame = text_tokens(_OPENING) + text_tokens(self._closing(len(log.items), cut=True))
        self._room = tokens - self._frame

    def most_tokens(self) -> int:
        """An upper bound on the size of `render`, as long as the current prompt is in the view."""
        total = 0
        for said in self._log.items:
            if said.index != self._prompt:
                total += self._cost(said, max(self._room * MAX_CHARS_PER_TOKEN, SHORTEST_CHARS))
                if total >= self._room:
                    break
        return self._frame + min(total, max(self._room, 0)) if total else 0

    def render(self, in_view: Collection[int]) -> str:
        """The text to append to a summary. `in_view` are the indexes of the user's messages that need no quote."""
        if not (missing := len(self._log.items) - len(in_view)):
            return ""
        widths: dict[Said, int] = {}
        spare = self._add(widths, (Rank.FIRST, Rank.RULE, Rank.REACTION), in_view, self._room)
        spare -= self._widen(widths, spare // 2)  # a long list of rules is worth more than many ordinary prompts
        spare = self._add(widths, (Rank.PROMPT, Rank.REPEAT), in_view, spare)
        self._widen(widths, spare)
        quotes = [self._quote(said, widths[said]) for said in sorted(widths, key=lambda said: said.index)]
        cut = any(said.is_cut(chars) for said, chars in widths.items())
        closing = self._closing(missing - len(quotes), cut=cut)
        return clean_text("".join([_OPENING, *quotes, closing]) if quotes else closing)

    def _add(self, widths: dict[Said, int], ranks: Iterable[Rank], in_view: Collection[int], spare: int) -> int:
        """Add the shortest form of as many messages as fit in `spare` tokens, and return what is left."""
        for rank in ranks:
            misfits = 0
            for said in self._log.ranked(rank):
                if said.index in in_view:
                    continue
                if (cost := self._cost(said, SHORTEST_CHARS)) <= spare:
                    widths[said], spare = SHORTEST_CHARS, spare - cost
                elif (misfits := misfits + 1) == _MAX_MISFITS:
                    break
        return spare

    def _widen(self, widths: dict[Said, int], spare: int) -> int:
        """Lengthen the cut quotes evenly by at most `spare` tokens in all, and return how many that took."""
        cut = {said: self._cost(said, chars) for said, chars in widths.items() if len(said.text) > chars}

        def growth(extra: int) -> int:
            return sum(self._cost(said, widths[said] + extra) - cost for said, cost in cut.items())

        def fits(extra: int) -> bool:
            chars = sum(min(extra, len(said.text) - widths[said]) for said in cut)
            return chars <= spare * MAX_CHARS_PER_TOKEN and growth(extra) <= spare

        extra = largest(max(spare, 0) * MAX_CHARS_PER_TOKEN, fits)
        taken = growth(extra)
        widths.update({said: widths[said] + extra for said in cut})
        return taken

    def _cost(self, said: Said, chars: int) -> int:
        return text_tokens(self._quote(said, chars))

    def _quote(self, said: Said, chars: int) -> str:
        label = f"{'earlier' if said.index < self._prompt else 'current task,'} {said.label}"
        if said.is_cut(chars) and "search_history" in self._readers:
            label += f", item={said.index}"
        elif said.path and "read_file" in self._readers:
            label += f", whole in the file {as_json(said.path)}"
        return f"\n[{label}] {said.excerpt(chars)}"

    def _closing(self, left_out: int, *, cut: bool) -> str:
        searches = "search_history" in self._readers
        notes = ["End of the past messages."]
        if left_out:
            way_back = "search_history(query) finds them" if searches else "ask the user if they may matter"
            notes.append(f"{left_out:,} more from the user did not fit: {way_back}.")
        if cut and searches:
            notes.append("search_history(item=N) reads a cut one whole.")
        return f"\n[{' '.join(notes)}]"
