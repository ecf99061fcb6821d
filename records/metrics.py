"""The fleet's counts, as workers add to them and as `/metrics` reads them.

A count's name is its kind and its labels, joined by colons. Only the last label may hold a colon itself.
"""

from __future__ import annotations

BUCKET_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
"""`<histogram>:<n>:<label>` counts the durations in bucket n, and `<histogram>:sum:<label>` adds their microseconds."""
