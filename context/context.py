"""Context: the object through which a context-aware tool reads and changes its job."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..config.modes import DEFAULT_WINDOW, ContextConfig
from ..records import ConfigError, MessageAdded, RunItem, UserMessage
from ..records.bounds import check_text
from ..stores.knowledge.store import KnowledgeStore
from .indexes import Indexes
from .log.changes import ChangeBuffer
from .log.fold import Fold
from .log.passages import Passages
from .log.past import Past
from .tokens import PROSE_CHARS_PER_TOKEN, within
from .window.budget import READERS, Budget
from .workspace.workspace import Workspace


class Context:
    """A job's conversation, state and files.

    In a job, `add`, `checkpoint` and `rewind` take effect when the step ends. On a Context that you made yourself
    there are no steps, so they take effect at once.
    """

    def __init__(
        self,
        task_id: str = "",
        config: ContextConfig | None = None,
        *,
        workspace: Workspace | None = None,
        system_prompt: str = "",
        knowledge: KnowledgeStore | Sequence[KnowledgeStore] = (),
    ) -> None:
        if not isinstance(config, ContextConfig | None):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise ConfigError(f"config must be a ContextConfig, such as make_config('pilot'), not {config!r:.60}.")
        self.task_id = task_id
        self.config = config or ContextConfig()
        self.workspace = workspace or Workspace()
        self.knowledge = (knowledge,) if isinstance(knowledge, KnowledgeStore) else tuple(knowledge)
        self._fold = Fold()
        self._fold.system_prompt = system_prompt
        self._budget = Budget(self._fold, self.config.working_tokens, DEFAULT_WINDOW)
        self._budget.readers = READERS
        self._changes = ChangeBuffer(self._fold, standalone=True)
        self._history: tuple[RunItem, ...] = ()
        self._indexes = Indexes()
        self._past: Past | None = None

    @property
    def system_prompt(self) -> str:
        return self._fold.system_prompt

    @property
    def messages(self) -> tuple[RunItem, ...]:
        """What the model sees. During a step it ends with the reply that made the calls, and the results so far."""
        return self._fold.messages

    @property
    def history(self) -> tuple[RunItem, ...]:
        """All of the session's messages, also those masked, summarised or rewound. Indexes never change."""
        if len(self._history) != len(self._fold.history):
            self._history = tuple(self._fold.history)
        return self._history

    @property
    def state(self) -> dict[str, Any]:
        """JSON data that the session's tools share. Change it in place; it is stored with the call's result."""
        return self._changes.state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        replacement, current = dict(state), self._changes.state
        current.clear()
        current.update(replacement)

    @property
    def tokens(self) -> int:
        """The tokens in use: the provider's last count where it gave one, and an estimate of what came since."""
        return self._budget.used(self._fold.view)

    @property
    def working_tokens(self) -> int:
        """The limit on a request: the mode's limit, or the window less room for the reply."""
        return self._budget.limit

    @property
    def window_tokens(self) -> int:
        return self._budget.window

    @property
    def page_chars(self) -> int:
        """A result of up to this many characters of ordinary text is never offloaded."""
        return self._budget.result_cap * PROSE_CHARS_PER_TOKEN

    def fits(self, text: str) -> bool:
        """Whether `text`, as a result in this step, would reach the model whole. Exact for dense text too."""
        return within(text, self._budget.result_cap)

    def path_of(self, call_id: str) -> str | None:
        """The workspace file that holds a call's whole output, if it was offloaded."""
        return self._fold.path_of(call_id)

    def add(self, message: str | UserMessage) -> None:
        """Add a message in the user's role."""
        content = message.content if isinstance(message, UserMessage) else message
        self._changes.stage(MessageAdded(content=check_text("message", content), source="tool"))

    def checkpoint(self) -> int:
        """Mark the end of this step, and return an id for `rewind`."""
        return self._changes.checkpoint()

    def rewind(self, checkpoint_id: int, message: str) -> None:
        """Take the view back to a checkpoint (0 is the job's start), and leave `message` there.

        The user's messages, the state and the files stay. Raises ToolError for an id that cannot be used.
        """
        self._changes.rewind(checkpoint_id, check_text("message", message))


def passages_of(context: Context) -> Passages:
    """The passages that the session's searches have numbered."""
    return context._fold.passages  # pyright: ignore[reportPrivateUsage]


def history_length(context: Context) -> int:
    """`len(context.history)`, without reading it."""
    return len(context._fold.history)  # pyright: ignore[reportPrivateUsage]


async def load_past(context: Context) -> None:
    """Read what the snapshot left out, so that the history and old files can be used without blocking."""
    if past := context._past:  # pyright: ignore[reportPrivateUsage]
        await past.load()


def attach(context: Context, fold: Fold, budget: Budget, changes: ChangeBuffer, indexes: Indexes) -> None:
    """Make a standalone Context share the state of an Engine."""
    context._fold, context._budget, context._changes, context._indexes = fold, budget, changes, indexes  # pyright: ignore[reportPrivateUsage]
