"""Local models, on the real MiniLM."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from airwing.records import ConfigError
from airwing.stores.knowledge.embedders import service
from airwing.stores.knowledge.embedders.model_files import model_folder
from airwing.stores.knowledge.embedders.service import Embeddings
from support.embedding_server import EmbeddingServer

embeddings = Embeddings()


@pytest.fixture
def variant(minilm, tmp_path):
    """Gives the name of a folder with MiniLM's files, and these in addition or in their place."""
    source, before = model_folder(minilm.removeprefix("local:")), set(service._models.get())

    def make(files):
        (folder := tmp_path / f"model{len(list(tmp_path.iterdir()))}").mkdir()
        for name in {"config.json", "tokenizer.json", "onnx/model.onnx", *files}:
            (folder / name).parent.mkdir(exist_ok=True)
            if name not in files:
                (folder / name).symlink_to(source / name)
            elif files[name] is not None:
                (folder / name).write_text(files[name] if isinstance(files[name], str) else json.dumps(files[name]))
        return f"local:{folder}"

    yield make
    for key in service._models.get().keys() - before:
        del service._models.get()[key]


def test_vectors_match_a_reference_whatever_shares_their_batch(minilm):
    rows = embeddings.embed(minilm, ["padding " * 40, "This is an example sentence", "x"])
    assert rows[1, :4] == pytest.approx([0.0677, 0.0635, 0.0487, 0.0793], abs=1e-4)  # from fastembed
    assert np.allclose(rows[1], embeddings.embed_query(minilm, "This is an example sentence"), atol=1e-5)


def test_a_text_is_read_to_the_models_length_and_not_to_that_in_tokenizer_json(minilm):
    rows = embeddings.embed(minilm, ["a " * words + end for words in (140, 520) for end in ("refund", "volcano")])
    assert not np.allclose(rows[0], rows[1], atol=1e-4) and np.allclose(rows[2], rows[3], atol=1e-6)


def test_prefixes_and_length_follow_the_models_files(minilm, variant):
    prompts = {"prompts": {"query": "query: ", "document": "", "passage": "passage: "}}
    name = variant({"config_sentence_transformers.json": prompts, "sentence_bert_config.json": {"max_seq_length": 6}})
    expected = embeddings.embed(minilm, ["query: red car", "passage: red car"])
    assert np.allclose(embeddings.embed_query(name, "red car for sale"), expected[0], atol=1e-5)
    assert np.allclose(embeddings.embed(name, ["red car for sale"]), expected[1], atol=1e-5)


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
    ],
)
def test_pooling_follows_the_models_files(variant, config, pool):
    from onnxruntime import InferenceSession

    name, ids = variant({"1_Pooling/config.json": config}), np.array([[101, 2417, 2482, 102]])
    feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    expected = pool(InferenceSession(f"{name.removeprefix('local:')}/onnx/model.onnx").run(None, feed)[0][0])
    row = embeddings.embed(name, ["red car", "a longer text, so that the first is padded"])[0]
    assert np.allclose(row, expected / np.linalg.norm(expected), atol=1e-5)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"onnx/model.onnx": None}, "ONNX export"),
        ({"tokenizer.json": None}, "no tokenizer.json"),
        ({"onnx/model.onnx": "version https://git-lfs.github.com/spec/v1"}, "cannot be read"),
        ({"config.json": "{"}, "config.json is not valid"),
        ({"modules.json": [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]}, "Dense layer"),
    ],
)
def test_a_folder_that_cannot_work_says_why(variant, files, cause):
    with pytest.raises(ConfigError, match=cause):
        embeddings.check(variant(files))


def test_a_missing_folder_or_extra_is_named(monkeypatch):
    with pytest.raises(ConfigError, match="no folder"):
        embeddings.check("local:./absent")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ConfigError, match="extra `embeddings`"):
        embeddings.check("local:./absent")


def test_a_cached_model_needs_no_hub_prints_nothing_and_survives_a_fork(minilm):
    Path("use.py").write_text(f"""
import os, signal, sys
from airwing.stores.knowledge.embedders.service import Embeddings
first = Embeddings().embed({minilm!r}, ["a car"])
if not (child := os.fork()):
    signal.alarm(60)
    sys.exit(int(abs(first - Embeddings().embed({minilm!r}, ["a car"])).max() > 1e-5))
assert os.waitpid(child, 0)[1] == 0
assert not Embeddings().failure("local:not/cached").permanent
""")
    with EmbeddingServer() as gone:
        env = os.environ | {"HF_ENDPOINT": gone.url, "OMP_NUM_THREADS": "2", "PYTHONWARNINGS": "ignore"}
    env.pop("ORT_DISABLE_TELEMETRY")
    done = subprocess.run([sys.executable, "use.py"], env=env, capture_output=True, text=True, timeout=90)
    (warning,) = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 0 and "could not be downloaded" in warning
