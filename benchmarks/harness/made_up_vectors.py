"""An embedder for measuring size and speed: queries go through a real model, and documents get random vectors."""

import os

import numpy as np

from airwing.stores.knowledge.embedders.service import Embeddings

NAME = "harness.made_up_vectors:MadeUp"
REAL_MODEL = "BENCHMARK_EMBEDDING_MODEL"


class MadeUp:
    def __init__(self):
        self._real, self._model, self._random = Embeddings(), os.environ[REAL_MODEL], np.random.default_rng(0)
        self._dimensions = len(self.embed_query("How many dimensions?"))

    def embed(self, texts):
        return self._random.standard_normal((len(texts), self._dimensions), np.float32)

    def embed_query(self, text):
        return self._real.embed_query(self._model, text)
