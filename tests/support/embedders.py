"""Embedding models for tests: a toy that needs no download, and the real MiniLM.

The toy is switched and watched through files in the working directory, so that it works across processes.
To use the fixtures, import them: `from support.embedders import minilm, toy`.
"""

import json
import os
import re
import time
import zlib
from pathlib import Path

import pytest

from airwing.stores.knowledge.embedders import breaker
from airwing.stores.knowledge.embedders.adapter import PROBE
from airwing.stores.knowledge.embedders.service import Embeddings, _models

TOY = "support.embedders:Toy"
OTHER_TOY = "support.embedders:OtherToy"
MINILM = "local:Xenova/all-MiniLM-L6-v2"
POISON = "poisonpill"
"""The toy raises for a text with this word."""

SYNONYMS = [
    "car automobile vehicle",
    "refund reimbursement repayment",
    "dog puppy hound",
    "cat kitten feline",
    "doctor physician medic",
    "buy purchase acquire",
    "holiday vacation leave",
    "password passphrase credentials",
    "ship deliver dispatch",
    "broken faulty defective",
]
_MEANING = {word: line.split()[0] for line in SYNONYMS for word in line.split()}


class Toy:
    """A bag of hashed words, in which synonyms are one word. Texts that share no word are nearly orthogonal."""

    dimensions = 256

    def embed(self, texts):
        return self._vectors("documents", texts)

    def embed_query(self, text):
        return self._vectors("query", [text])[0]

    def _vectors(self, kind, texts):
        folder = Path(os.environ.get("TOY_EMBEDDER_DIR", ".")).absolute()  # once, since a hang may outlive its test
        while (folder / "toy-hangs").exists():
            time.sleep(0.01)
        if (folder / "toy-down").exists():
            raise ConnectionError("The toy is switched off.")
        if any(POISON in text for text in texts):
            raise ValueError("The toy cannot read this.")
        with (folder / "toy-calls").open("a") as calls:
            calls.write(json.dumps({"model": type(self).__name__, "kind": kind, "texts": list(texts)}) + "\n")
        return [self.vector(text) for text in texts]

    def vector(self, text):
        vector = [0.0] * self.dimensions
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(_MEANING.get(word, word).encode()) % self.dimensions] += 1
        return vector


class OtherToy(Toy):
    """A second model, whose vectors do not compare with the first's."""

    dimensions = 192


class ToyControl:
    """Switches both toys, and reads their calls, in every process that has this folder."""

    name = TOY

    def __init__(self, folder):
        self._folder = folder

    def off(self):
        (self._folder / "toy-down").touch()

    def hang(self):
        (self._folder / "toy-hangs").touch()

    def on(self):
        """Another process notices once its pause after the failure has ended."""
        for name in ("toy-down", "toy-hangs"):
            (self._folder / name).unlink(missing_ok=True)

    def calls(self):
        path = self._folder / "toy-calls"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def texts(self, kind="documents"):
        """The texts that were embedded, without the service's own probe."""
        return [text for call in self.calls() if call["kind"] == kind for text in call["texts"] if text != PROBE]


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """A `ToyControl`. In this process, a failure causes no pause."""
    monkeypatch.setenv("TOY_EMBEDDER_DIR", str(tmp_path))
    monkeypatch.setattr(breaker, "FIRST_PAUSE_SECONDS", 0)
    forget_models()
    yield (control := ToyControl(tmp_path))
    control.on()
    forget_models()


@pytest.fixture
def minilm():
    """The name of the real model, which is downloaded on first use."""
    if error := Embeddings().failure(MINILM):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"No MiniLM: {error.explained()}")
    return MINILM


def forget_models():
    """Drop this process's models, with their failures and cached queries."""
    _models.get().clear()
