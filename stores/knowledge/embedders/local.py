"""An ONNX model in this process, run as its sentence-transformers files describe."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from ....records import ConfigError
from .adapter import Purpose
from .errors import Refused, describe
from .model_files import import_extra, model_folder, read_json, weights_name

DEFAULT_TOKENS = 512
MAX_TOKENS = 2_048
"""Attention's memory grows with the square of a text's length."""
RUN_TOKENS = 1_024
"""In one run of the model, padding included. Larger runs are no faster on a CPU."""
MAX_THREADS = 4

_POOLING_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "mean_sqrt_len_tokens": "mean", "max_tokens": "max"}
_POOLED_OUTPUT = "sentence_embedding"
_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
_ERRORS_ONLY = 3
_sessions = WeakSet[Any]()


def _leak_sessions() -> None:
    """Finalising a session that a fork inherited would wait for ever for threads that only the parent has."""
    for session in list(_sessions):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


os.register_at_fork(after_in_child=_leak_sessions)


class LocalModel:
    """A tokenizer and an ONNX session. Documents take turns, and queries run beside them."""

    def __init__(self, source: str) -> None:
        # By default the runtime reports its use to Microsoft, from threads that hang or abort a forked child's exit.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        runtime, tokenizers = import_extra("onnxruntime"), import_extra("tokenizers")
        folder = model_folder(source)
        weights = folder / weights_name(lambda name: (folder / name).is_file())
        if not (tokenizer := folder / "tokenizer.json").is_file():
            raise ConfigError("It has no tokenizer.json.")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer))
            self._session = runtime.InferenceSession(str(weights), _options(runtime), ["CPUExecutionProvider"])
        except Exception as error:
            raise ConfigError(f"Its files cannot be read. {describe(error)}") from None
        _sessions.add(self._session)
        config = read_json(folder, "config.json")
        self._padding_id: int = config.get("pad_token_id") or 0
        # tokenizer.json often keeps the padding and the truncation of the model's training.
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_max_tokens(folder, config))
        self._query_prefix, self._document_prefix = _prefixes(folder)
        self._inputs = {node.name: np.int32 if "32" in node.type else np.int64 for node in self._session.get_inputs()}
        if unknown := sorted(self._inputs.keys() - _INPUTS):
            raise ConfigError(f"The ONNX model wants the input {unknown[0]}, so it is not an export for embeddings.")
        self._output, self._pooling = _output_and_pooling(folder, self._session.get_outputs())
        self._next, self._running = threading.Lock(), threading.Lock()
        self._queries = threading.Semaphore(MAX_THREADS)

    def batch_size(self, texts: Sequence[str]) -> int:
        return len(texts)

    def embed(self, texts: Sequence[str], purpose: Purpose) -> object:
        prefix = self._query_prefix if purpose.is_query else self._document_prefix
        try:
            # One by one, since `encode_batch` starts a thread for every core, and those do not survive a fork.
            tokens: list[list[int]] = [self._tokenizer.encode(prefix + text).ids for text in texts]
            if purpose.is_query:
                with self._queries:
                    return self._run(tokens)
            return self._run_in_turns(tokens)
        except Exception as error:
            raise Refused("The embedding model failed to run.", permanent=True, detail=describe(error)) from error

    def _run_in_turns(self, tokens: list[list[int]]) -> object:
        order = sorted(range(len(tokens)), key=lambda index: -len(tokens[index]))
        rows: dict[int, object] = {}
        while order:
            size = max(RUN_TOKENS // max(len(tokens[order[0]]), 1), 1)
            with self._next:  # with one lock, a bulk add could take it again before a waiting thread woke
                self._running.acquire()
            try:
                rows.update(zip(order[:size], self._run([tokens[index] for index in order[:size]]), strict=True))
            finally:
                self._running.release()
            del order[:size]
        return [rows[index] for index in range(len(tokens))]

    def _run(self, tokens: list[list[int]]) -> NDArray[Any]:
        lengths = np.array([len(ids) for ids in tokens])
        positions = np.tile(np.arange(max(map(len, tokens))), (len(tokens), 1))
        mask, ids = positions < lengths[:, None], np.full_like(positions, self._padding_id)
        ids[mask] = [token for row in tokens for token in row]
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0, "position_ids": positions}
        feed = {name: given[name].astype(kind) for name, kind in self._inputs.items()}
        states: NDArray[np.float32] = self._session.run([self._output], feed)[0].astype(np.float32, copy=False)
        match self._pooling:
            case "mean":  # the sum points the same way
                return (states * mask[:, :, None]).sum(axis=1)
            case "max":
                return np.where(mask[:, :, None], states, -np.inf).max(axis=1)
            case "cls":
                return states[:, 0]
            case "lasttoken":
                return states[np.arange(len(tokens)), lengths - 1]
            case _:
                return states


def _options(runtime: Any) -> Any:
    """By default a session takes every core, and spins on them between runs."""
    options, asked = runtime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    options.intra_op_num_threads = max(int(asked) if asked.isdecimal() else min(cores // 2, MAX_THREADS), 1)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = _ERRORS_ONLY
    return options


def _max_tokens(folder: Path, config: dict[str, Any]) -> int:
    positions = config.get("max_position_embeddings")
    if isinstance(positions, int) and config.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet"):
        positions -= 2  # these count positions from after the padding token's id
    own = read_json(folder, "sentence_bert_config.json").get("max_seq_length")
    stated = (positions, own or read_json(folder, "tokenizer_config.json").get("model_max_length"))
    # A tokenizer without a limit states 1e30.
    limits = [limit for limit in stated if isinstance(limit, int) and 0 < limit < 10**9]
    return min(min(limits, default=DEFAULT_TOKENS), MAX_TOKENS)


def _prefixes(folder: Path) -> tuple[str, str]:
    """What goes before a query, and before a document."""
    config = read_json(folder, "config_sentence_transformers.json")
    prompts: dict[str, str] = config.get("prompts") or {}
    default = prompts.get(config.get("default_prompt_name"), "")
    document = next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), default)
    return prompts.get("query") or default, document


def _output_and_pooling(folder: Path, outputs: Sequence[Any]) -> tuple[str, str | None]:
    """The output to read, and how to make one vector of its tokens. None if the model does that itself."""
    names = [output.name for output in outputs]
    if _POOLED_OUTPUT in names:
        return _POOLED_OUTPUT, None
    if names[0] == "logits":
        raise ConfigError("The ONNX model is a classifier or a language model, not an embedding model.")
    if len(outputs[0].shape) == 2:
        return names[0], None
    modules = {module["type"].rpartition(".")[2]: module["path"] for module in read_json(folder, "modules.json", list)}
    if extra := sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"}):
        raise ConfigError(f"Its {extra[0]} layer is not in its ONNX file. Export the whole model.")
    config: dict[str, Any] = read_json(folder, f"{modules.get('Pooling', '1_Pooling')}/config.json")
    flags = [key.removeprefix("pooling_mode_") for key in config if key.startswith("pooling_mode_") and config[key]]
    mode = config.get("pooling_mode") or "+".join(_POOLING_FLAGS.get(flag, flag) for flag in flags) or "mean"
    if mode not in ("mean", "max", "cls", "lasttoken") or config.get("include_prompt") is False:
        raise ConfigError("Its pooling is not supported. Export the whole model, with its pooling.")
    return names[0], mode
