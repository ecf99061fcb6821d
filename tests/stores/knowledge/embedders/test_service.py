"""Names, validation and failures, on an application's own embedder."""

import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from airwing.records import ConfigError, InvalidInput
from airwing.stores.knowledge.embedders import breaker, loaded
from airwing.stores.knowledge.embedders.service import EmbedderUnavailable, Embeddings
from support.embedders import POISON, TOY, Toy, forget_models

embeddings = Embeddings()


@pytest.fixture
def own(monkeypatch):
    """Gives the dotted path of an object."""
    monkeypatch.setitem(sys.modules, "own", module := ModuleType("own"))

    def name(thing):
        module.thing = thing
        return "own:thing"

    yield name
    forget_models()


def test_rows_are_unit_length_in_order_and_a_text_is_embedded_once(toy):
    texts = ["a long text about a car", "", "dog", " \n", "dog", "broken \ud800 half", *map(str, range(300))]
    rows = embeddings.embed(TOY, texts)
    expected = np.array([Toy().vector(text) for text in texts])
    assert rows.dtype == np.float32
    assert np.allclose(rows, expected / np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1))
    assert len(toy.texts()) == 303 and max(len(call["texts"]) for call in toy.calls()) == 32


def test_blank_texts_have_the_models_dimensions(toy):
    assert len(embeddings.embed(TOY, [])) == 0 and not toy.calls()
    assert embeddings.embed_query(TOY, " ").tolist() == [0] * Toy.dimensions


def test_recent_queries_are_cached_and_a_caller_cannot_change_them(toy, monkeypatch):
    monkeypatch.setattr(loaded, "CACHED_QUERIES", 2)
    for query in ("car", "dog", "car", "cat", "car", "dog"):
        vector = Embeddings().embed_query(TOY, query)
        assert vector.max() == 1
        vector[:] = 0
    assert toy.texts("query") == ["car", "dog", "cat", "dog"]


@pytest.mark.parametrize("thing", [Toy, Toy(), lambda: Toy(), SimpleNamespace(embed=lambda t: iter(Toy().embed(t)))])
def test_a_path_names_a_class_an_instance_or_a_factory(own, thing):
    assert embeddings.check(own(thing).replace(":", ".")) == "own:thing"
    assert embeddings.embed("own:thing", ["car"])[0] @ embeddings.embed_query("own:thing", "automobile") == 1


def test_many_threads_load_a_model_once(own):
    made = []
    name = own(lambda: made.append(1) or Toy())
    with ThreadPoolExecutor(8) as pool:
        assert all(row.any() for row in pool.map(lambda n: Embeddings().embed_query(name, str(n)), range(32)))
    assert made == [1]


@pytest.mark.parametrize(
    ("given", "canonical"),
    [(" OpenAI-Chat:Org/m:1 ", "openai:Org/m:1"), ("local:here/", "local:./here"), ("local:a/b", "local:a/b")],
)
def test_a_name_has_one_form(given, canonical):
    Path("here").mkdir()
    assert embeddings.canonical(given) == canonical == embeddings.canonical(canonical)


@pytest.mark.parametrize("name", ["", "text-embedding-3-small", "local:", "anthropic:x", "a\nb.c", "a." * 300, None])
def test_a_malformed_name_is_refused(name):
    with pytest.raises(InvalidInput, match="embedding model"):
        embeddings.check(name)
    with pytest.raises(EmbedderUnavailable) as caught:
        embeddings.embed(name, ["a"])
    assert caught.value.permanent and not embeddings.is_remote(name)


class Async:
    async def embed(self, texts): ...


def returning(rows):
    return SimpleNamespace(embed=lambda texts: rows)


@pytest.mark.parametrize(
    ("thing", "cause"),
    [
        (None, "names nothing"),
        ("text", "not an Embedder"),
        (Async, "async"),
        (lambda key: Toy(), "TypeError"),
        (returning([[1], [2]]), "2 vectors for 1"),
        (returning([1.0, 2.0]), "lists of numbers"),
        (returning([["1"]]), "lists of numbers"),
        (returning(None), "lists of numbers"),
        (returning([[float("nan")]]), "not finite"),
        (returning([[]]), "0 dimensions"),
        (returning([[1] * 8193]), "8,193 dimensions"),
    ],
)
def test_check_names_what_can_never_work(own, thing, cause):
    with pytest.raises(ConfigError, match=cause):
        embeddings.check(own(thing))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_any_scale_is_normalised(own, scale):
    assert np.allclose(embeddings.embed(own(returning([[3 * scale, 4 * scale]])), ["a"]), [[0.6, 0.8]])


def test_dimensions_may_not_change(own):
    embeddings.embed(name := own(returning(rows := [[1, 2]])), ["a"])
    rows[0].append(3)
    with pytest.raises(EmbedderUnavailable, match="from 2 to 3"):
        embeddings.embed(name, ["b"])


def test_an_outage_fails_fast_for_a_growing_pause_and_warns_once(own, clock, caplog):
    tries, up = [], threading.Event()

    def embed(texts):
        tries.append(clock.now)
        return Toy().embed(texts) if up.is_set() else 1 / 0

    name, began = own(SimpleNamespace(embed=embed)), clock.now
    assert embeddings.check(name) == name
    for second in range(1, 200):
        clock.now = began + second * 1.0001
        with pytest.raises(EmbedderUnavailable, match="raised ZeroDivisionError") as caught:
            embeddings.embed(name, ["a", "b"])
    assert [round(at - began) for at in tries] == [0, 2, 6, 14, 30, 62, 122, 182] and not caught.value.permanent
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    up.set()
    clock.now += breaker.LONGEST_PAUSE_SECONDS
    assert embeddings.embed(name, ["a"]).any() and embeddings.embed_query(name, "b").any()


def test_a_hang_is_waited_out_once(toy, monkeypatch):
    embeddings.check(TOY)
    monkeypatch.setattr(breaker, "FIRST_PAUSE_SECONDS", 60)
    monkeypatch.setattr(loaded, "QUERY", replace(loaded.QUERY, call_seconds=0.05))
    toy.hang()
    with pytest.raises(EmbedderUnavailable, match="did not answer"):
        embeddings.embed_query(TOY, "a")
    with pytest.raises(EmbedderUnavailable, match=r"did not answer in 0\.05"):
        embeddings.embed(TOY, ["a"])


def test_a_query_does_not_wait_for_a_slow_load_which_goes_on(own, monkeypatch):
    ready = threading.Event()
    name = own(lambda: ready.wait() and Toy())
    monkeypatch.setattr(loaded, "QUERY", replace(loaded.QUERY, load_seconds=0.01))
    with pytest.raises(EmbedderUnavailable, match="still loading"):
        embeddings.embed_query(name, "a")
    ready.set()
    assert embeddings.embed(name, ["a"]).any() and embeddings.embed_query(name, "a").any()


def test_a_load_that_hangs_is_started_again(own, monkeypatch, clock):
    gates = [threading.Event(), hung := threading.Event()]
    gates[0].set()
    name = own(lambda: gates.pop().wait() and Toy())
    with monkeypatch.context() as patch:
        patch.setattr(loaded, "MAX_LOAD_SECONDS", 0.2)
        assert "did not load" in str(embeddings.failure(name))
    clock.now += breaker.FIRST_PAUSE_SECONDS
    assert embeddings.embed(name, ["a"]).any()
    hung.set()


def test_one_bad_text_fails_neither_its_batch_nor_later_calls(toy, monkeypatch):
    monkeypatch.setattr(breaker, "FIRST_PAUSE_SECONDS", 60)
    assert embeddings.embed(TOY, ["car", POISON, "dog", "cat"]).any(axis=1).tolist() == [True, False, True, True]
    with pytest.raises(EmbedderUnavailable, match="refused this query"):
        embeddings.embed_query(TOY, POISON)
    assert embeddings.embed_query(TOY, "car").any()


def test_a_passing_fault_does_not_shorten_a_text(own):
    faults = [1]
    name = own(SimpleNamespace(embed=lambda texts: faults.pop() / 0 if faults else Toy().embed(texts)))
    assert embeddings.embed(name, ["dog " * 20 + "car"])[0] @ Toy().vector("car") > 0


def test_the_default_is_read_from_dotenv_whatever_else_is_wrong(monkeypatch):
    monkeypatch.setenv("AIRWING_CONCURRENCY", "many")
    assert embeddings.default is None
    Path(".env").write_text("\ufeffAIRWING_EMBEDDING_MODEL=local:a/b\r\n")
    assert embeddings.default == "local:a/b"
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", "")
    assert embeddings.default is None


def test_without_a_model_nothing_heavy_is_imported():
    code = (
        "import sys; from airwing.stores.knowledge.embedders.service import Embeddings; Embeddings().default;"
        "assert not {'numpy', 'onnxruntime', 'httpx2', 'pydantic_settings'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
