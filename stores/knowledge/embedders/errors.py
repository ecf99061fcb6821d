"""The ways in which embedding fails."""

from __future__ import annotations

from ....records import AirwingError
from ....records.errors import ModelFault
from ....records.secrets import redact


class EmbedderUnavailable(AirwingError):
    """An embedding model gave no vectors. The message is safe to show to a user or a model.

    `permanent` is true where waiting will not help: an unknown model, a missing extra or a refused key.
    """

    def __init__(
        self,
        message: str,
        *,
        permanent: bool = False,
        detail: str = "",
        kind: ModelFault = "transient",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind: ModelFault = kind
        self.retry_after = retry_after
        self.permanent = permanent
        self.detail = detail
        """What the server or the library said, without secrets. It is for the operator, not for a model."""

    def explained(self) -> str:
        return f"{self} {self.detail}".rstrip()


class Skipped(EmbedderUnavailable):
    """A failure of one call that says nothing against the model, so other calls go ahead."""


class Busy(EmbedderUnavailable):
    """A failure that is worth a retry, after `retry_after` seconds if the server named a time."""


class Refused(EmbedderUnavailable):
    """A failure that the texts may have caused. With `permanent`, the same texts would fail again."""


def timed_out(seconds: float) -> EmbedderUnavailable:
    return EmbedderUnavailable(f"The embedding model did not answer in {seconds:g} seconds.")


def misconfigured(error: Exception) -> EmbedderUnavailable:
    """The cause goes in the detail, since it may name paths on this machine."""
    return EmbedderUnavailable(
        "The embedding model is not set up correctly.", permanent=True, detail=redact(str(error))
    )


def describe(error: BaseException) -> str:
    """An exception in one short line."""
    return " ".join(redact(f"{type(error).__name__}: {error}").split())[:300]
