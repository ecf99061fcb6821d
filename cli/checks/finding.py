"""What one check found."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "unknown", "warn", "fail"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str
    """For a warning or a failure, this ends with the mend."""
