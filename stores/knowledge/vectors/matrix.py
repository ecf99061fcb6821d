"""A replica's vectors: one array that only grows, in a file that the host's processes map, or in memory.

The index gives each passage its row's number, and its commit records how many rows count. So the rows of a removed
passage stay until the next rebuild, and those of a killed writer are written over.
"""

from __future__ import annotations

import os
import secrets
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .rows import SCALE_BYTES

# numpy multiplies only floats quickly. A block of this size stays in the processor's cache as it is converted.
_BLOCK_BYTES = 128 << 10
_BUFFER_BYTES = 4 << 20

# The files whose checksum this process has read. Their names are never used twice.
_checked: set[Path] = set()


class MatrixState(NamedTuple):
    """What a commit of the index records of its vectors."""

    file: str
    width: int
    """The bytes of a row."""
    rows: int
    crc: int


class Matrix:
    """The rows of one commit. It never changes, and is safe across threads."""

    def __init__(self, data: NDArray[np.int8], path: Path | None) -> None:
        self._data, self._path = data, path
        self.dimensions = data.shape[1] - SCALE_BYTES

    def __len__(self) -> int:
        return len(self._data)

    def intact(self) -> bool:
        """False if the file was cut short, so that reading it would kill the process. A deleted one stays readable."""
        try:
            return self._path is None or self._path.stat().st_size >= self._data.nbytes
        except OSError:
            return True

    def cosines(self, query: NDArray[np.float32], rows: Sequence[int] | None = None) -> NDArray[np.float32]:
        """The similarity of a unit vector to these rows, or to all."""
        count = len(self._data if rows is None else rows)
        found, step = np.empty(count, np.float32), max(1, _BLOCK_BYTES // self.dimensions)
        for at in range(0, count, step):
            block = self._data[at : at + step] if rows is None else self._data[list(rows[at : at + step])]
            scales = block[:, :SCALE_BYTES].view("<f4")[:, 0]
            found[at : at + step] = block[:, SCALE_BYTES:].astype(np.float32) @ query * scales
        return found


class MatrixWriter:
    """Appends rows. The caller holds the index's lock."""

    def __init__(self, folder: Path | None, state: MatrixState) -> None:
        self.state = state
        self._path = folder and folder / state.file
        self._memory = np.empty((0, state.width), np.int8)
        self._buffer = bytearray()

    @classmethod
    def create(cls, folder: Path | None, width: int) -> MatrixWriter:
        """An empty matrix in a new file, since other processes may have the old one mapped."""
        return cls(folder, MatrixState(f"{secrets.token_hex(8)}.vectors", width, 0, 0))

    def append(self, row: bytes) -> int:
        """Add a row of `state.width` bytes, and return its number."""
        file, width, rows, crc = self.state
        self._buffer += row
        self.state = MatrixState(file, width, rows + 1, zlib.crc32(row, crc))
        if len(self._buffer) >= _BUFFER_BYTES:
            self.flush()
        return rows

    def flush(self) -> None:
        """Call it before each commit of the index."""
        if not self._buffer:
            return
        width, stop = self.state.width, self.state.rows
        start = stop - len(self._buffer) // width
        if self._path:
            with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                if file.seek(0, os.SEEK_END) < start * width:
                    raise ValueError(f"{self._path.name} is cut short")
                file.seek(start * width)
                file.write(self._buffer)
                file.flush()
                os.fsync(file.fileno())
        else:
            if stop > len(self._memory):  # a new array, so that searches go on with the old
                held, self._memory = self._memory, np.empty((stop + start // 2, width), np.int8)
                self._memory[:start] = held[:start]
            self._memory[start:stop] = np.frombuffer(bytes(self._buffer), np.int8).reshape(-1, width)
        self._buffer.clear()

    def open(self) -> Matrix:
        """The flushed rows. Raises ValueError or OSError if the file is damaged."""
        _, width, rows, crc = self.state
        if not self._path:
            return Matrix(self._memory[:rows], None)
        data = np.asarray(np.memmap(self._path, np.int8, "r", shape=(rows, width)))
        if self._path not in _checked:
            if zlib.crc32(data.data) != crc:
                raise ValueError(f"{self._path.name} fails its checksum")
            _checked.add(self._path)
        return Matrix(data, self._path)
