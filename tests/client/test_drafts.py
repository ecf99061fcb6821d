"""A reply's text reaches followers by the relay, and by the stored draft where the relay leaves a gap."""

import asyncio
import random
from itertools import accumulate
from types import SimpleNamespace

import pytest

from airwing.client.drafts import DraftReader
from airwing.records import ModelReply
from airwing.stores.protocols import signals
from airwing.stores.protocols.relay import TextPiece
from airwing.stores.redis.sessions import RedisSessionStore
from airwing.workers import Agent
from airwing.workers.loop import drafts
from support.redis_server import wait_until
from support.serving import serving

WORDS = ["One ", "två ", "3 4 ", "\n\n", "五 ", "🦊 ", "seven ", "eight."]


class Dictated:
    """Says one more word each time that the test allows it."""

    name = "test:dictated"

    def __init__(self):
        self.allowed = 1

    async def reply(self, request, on_text):
        for count, word in enumerate([*WORDS, ""], 1):
            while self.allowed < count:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
            on_text(word)
        return ModelReply(content="".join(WORDS))


@pytest.fixture
def dictation(connection, monkeypatch):
    monkeypatch.setattr(signals, "RECHECK_SECONDS", 3600)
    with serving([Agent("a", model=(model := Dictated()))], connection) as client:
        yield client.submit("Go.", agent="a"), model


def texts(job):
    return (event.text for event in job.events(deltas=True) if event.type == "text_delta")


def test_a_follower_gets_each_word_before_it_is_stored(dictation, monkeypatch):
    job, model = dictation
    follower = texts(job)
    assert next(follower) == WORDS[0]
    monkeypatch.setattr(drafts, "RELAYED_SECONDS", 3600)
    writes, write = [], RedisSessionStore.write_draft
    monkeypatch.setattr(RedisSessionStore, "write_draft", lambda *given: writes.append(given) or write(*given))
    for word in WORDS[1:]:
        model.allowed += 1
        assert next(follower) == word
    assert len(writes) <= 3  # the first write may have come before the subscription


def test_a_late_follower_catches_up_while_the_model_is_silent(dictation):
    job, model = dictation
    first = texts(job)
    for word in WORDS[:4]:
        assert next(first) == word
        model.allowed += word != WORDS[3]
    assert "".join(WORDS[:4]) in accumulate(late := texts(job))
    model.allowed = 99
    assert "".join(late) == "".join(first) == "".join(WORDS[4:])


def test_pieces_that_are_lost_come_from_the_stored_draft(dictation, monkeypatch):
    relay, lost = RedisSessionStore.relay_text, []

    async def lossy(self, job_id, piece):
        if piece.text != WORDS[2]:
            return await relay(self, job_id, piece)
        lost.append(piece)
        return True

    job, model = dictation
    follower = texts(job)
    monkeypatch.setattr(RedisSessionStore, "relay_text", lossy)
    for word in WORDS[:2]:
        assert next(follower) == word
        model.allowed += 1
    wait_until(lambda: lost)
    model.allowed += 1
    assert "".join(WORDS[2:4]) in accumulate(follower)
    model.allowed = 99
    assert "".join(follower) == "".join(WORDS[4:])


@pytest.mark.parametrize("seed", range(20))
async def test_the_text_is_always_a_prefix_of_the_reply_whatever_is_lost_or_repeated(seed):
    rng, stored, said, seen = random.Random(seed), [], "", ""

    async def read_draft(job_id, position, start):
        return stored[start:]

    reader = DraftReader(SimpleNamespace(read_draft=read_draft), "job")
    for word in rng.choices(WORDS, k=100):
        pieces = [TextPiece(7, len(said), word)] * rng.choice([0, 1, 1, 1, 2]) + [TextPiece(6, 0, "of a lost lease")]
        reader.receive(TextPiece.decode(piece.encode()) for piece in pieces)
        said += word
        if rng.random() < 0.2:
            stored.append(said[len("".join(stored)) :])
        seen += await reader.read_stored(7) if rng.random() < 0.3 else reader.take_relayed(7)
        assert said.startswith(seen) and seen == reader.text
    stored.append(said[len("".join(stored)) :])
    assert seen + await reader.read_stored(7) == said
