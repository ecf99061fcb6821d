"""A tenant's cursors. A serial counts every tenant's jobs, so a tenant is given it encrypted."""

from __future__ import annotations

import hashlib

_HALF_BITS = 24  # the whole stays under the 16 digits that a cursor may have
_MASK = (1 << _HALF_BITS) - 1
_ROUNDS = range(8)


class Cursors:
    """Encrypts serials. It is a Feistel network, since a cursor must be shorter than any library cipher's block."""

    def __init__(self, secret: bytes, tenant: str) -> None:
        self._key = hashlib.blake2b(tenant.encode(), key=secret).digest()

    def hide(self, serial: int) -> int:
        return self._permute(serial, _ROUNDS)

    def reveal(self, cursor: int) -> int:
        return self._permute(cursor, _ROUNDS[::-1])

    def _permute(self, number: int, rounds: range) -> int:
        left, right = number >> _HALF_BITS & _MASK, number & _MASK
        for each in rounds:
            mixed = hashlib.blake2b(b"%d %d" % (each, right), key=self._key, digest_size=_HALF_BITS // 8).digest()
            left, right = right, left ^ int.from_bytes(mixed)
        return right << _HALF_BITS | left
