"""Files to text. A format's library is imported when the first such file is read."""

from .formats import read_bytes
from .media import media_type

__all__ = ["media_type", "read_bytes"]
