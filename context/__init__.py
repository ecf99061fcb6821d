"""What a job's model sees, the state that its tools share, and the session's files."""

from .context import Context
from .files import FileInfo
from .workspace import Workspace

__all__ = ["Context", "FileInfo", "Workspace"]
