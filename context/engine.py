"""The context as the agent loop uses it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from ..config.modes import MIN_WINDOW_TOKENS, ContextConfig
from ..records import (
    AssistantMessage,
    Attachment,
    CallFinished,
    Event,
    JobStarted,
    MessageAdded,
    ModelReplied,
    ModelReply,
    ModelRequest,
    NotFound,
    ToolError,
    ToolSpec,
    Usage,
)
from ..records.context_events import FileWritten, ImagesEnabled, ImagesMasked, Rewound, WindowCorrected
from ..records.messages import DEFAULT_MAX_IMAGES, Messages
from ..records.request_edits import RequestEdit
from ..stores.knowledge.store import KnowledgeStore
from ..stores.protocols.blobs import BlobStore, RoomCheck, assume_room
from .context import Context, attach, load_past
from .deferred import DeferredTools, SavedTools
from .images.attach import Attached, Attacher, Wanted, is_visual
from .images.renderer import Renderer
from .indexes import Indexes
from .log.changes import ChangeBuffer
from .log.fold import Fold
from .log.imported import sources_of
from .log.past import Past
from .log.saved_fold import SavedFold, can_save, restore_fold, save_fold
from .log.view import WorkingView
from .tokens import MESSAGE_TOKENS, item_tokens, text_tokens, tools_tokens, within
from .window.budget import MIN_RESULT_TOKENS, Budget
from .window.image_masks import ViewImages, mask_for_room
from .window.policy import Shrinker
from .window.summary import Summariser
from .workspace.files import FileInfo, Files, info_of
from .workspace.offload import offload, offload_path
from .workspace.workspace import workspace_over

PROMPT_SHARE = 0.6
"""A prompt or a message stays whole up to this share of the room for messages."""
PROMPT_IMAGES_SHARE = 0.5
"""A prompt's images may take this share of the room that its text leaves."""
PREVIEW_TOKENS = 500
SHRINK_AFTER_OVERFLOW = 0.6
_INLINE_CHARS = 1 << 16
_TEXT_FIELDS: dict[type[Event], str] = {JobStarted: "prompt", MessageAdded: "content", Rewound: "message"}


@dataclass
class SavedEngine:
    """What a snapshot keeps of an `Engine`."""

    fold: SavedFold
    tools: SavedTools | None


class Engine:
    """A job's context for the loop. Methods return events, which the loop commits and then hands to `apply`."""

    def __init__(
        self,
        task_id: str,
        config: ContextConfig,
        *,
        blobs: BlobStore,
        scope: str,
        knowledge: Sequence[KnowledgeStore] = (),
        window_tokens: int,
        require_room: RoomCheck = assume_room,
        indexes: Indexes | None = None,
        max_images: Callable[[], int | None] = lambda: None,
        path_for: Callable[[Event], str] = offload_path,
    ) -> None:
        """`max_images` gives the model's limit for a request, if that is known. A provider's refusal may lower it."""
        indexes = indexes or Indexes()
        self._fold, self._path_for = Fold(), path_for
        self._files = Files(blobs, scope, require_room)
        self._renderer, self._max_images = Renderer(self._files, scope), max_images
        self._offloading = asyncio.Lock()  # an offload holds an encoded copy of its text, so one runs at a time
        self._budget = Budget(self._fold, config.working_tokens, window_tokens)
        self._fallback_budget = self._budget
        self._changes = ChangeBuffer(self._fold, standalone=False)
        self.context = Context(task_id, config, workspace=workspace_over(self._files, indexes), knowledge=knowledge)
        attach(self.context, self._fold, self._budget, self._changes, indexes)
        self._always_listed: tuple[ToolSpec, ...] = ()
        self._tools = self._always_listed
        self._deferred: DeferredTools | None = None
        self._last_sent: tuple[WorkingView | None, Messages] = (None, Messages())

    def offer(self, tools: Sequence[ToolSpec], reply_tokens: int | None = None, own: Collection[str] = ()) -> None:
        """Name the bound tools, the agent's cap on a reply, and the tools that are not built in."""
        self._tools = self._always_listed = tuple(tools)
        self._budget.offer(self._tools, reply_tokens, own)

    def defer(self, deferred: DeferredTools) -> None:
        """Name the tools that requests list only once they are found. Call it before the log is applied."""
        self._deferred = deferred

    async def save(self) -> SavedEngine | None:
        """For a snapshot, if one can be made at this event. Only for an engine that has only read the log."""
        if not can_save(self._fold):
            return None
        await self._fold.view.count_in_steps()
        budget, found = self._budget, self._tools[len(self._always_listed) :]
        tools = self._deferred and self._deferred.save(budget.terms, found, budget.found_at_last_count)
        return SavedEngine(save_fold(self._fold), tools)

    def restore(self, saved: SavedEngine, past: Past) -> bool:
        """Start from a snapshot, before any event. False, with nothing changed, if it is for other deferred tools."""
        found = self._deferred and saved.tools and self._deferred.restore(saved.tools, self._budget.terms)
        if self._deferred and not found:
            return False
        restore_fold(self._fold, saved.fold, past.fold)
        self._files.start_from(self._fold.earlier_files)
        self.context._past = past  # pyright: ignore[reportPrivateUsage]
        if found and saved.tools:
            self._tools = (*self._always_listed, *found[0])
            self._budget.restore_found(found[1], saved.tools.at_last_count)
        return True

    async def load_checkpoint(self, rewind: Rewound) -> None:
        """Call it before a rewind is applied, which would otherwise block if its checkpoint is before the snapshot."""
        if not self._fold.has_checkpoint(rewind.checkpoint):
            await load_past(self.context)

    @property
    def last_job(self) -> str:
        """The id of the latest job that has started."""
        return self._fold.last_job

    @property
    def is_unchecked(self) -> bool:
        return self._fold.is_unchecked

    def imported_texts(self) -> dict[str, str]:
        """Each text of the history, with its `source` for `on_input`."""
        return sources_of(self._fold.history, self._fold.said)

    async def has_started(self, job_id: str) -> bool:
        if job_id == self.last_job:
            return True
        await load_past(self.context)
        return job_id in self._fold.jobs

    def named_files(self) -> list[FileInfo]:
        """As `Workspace.files`, without the offloaded texts."""
        return [info_of(last, version) for _, (version, last) in sorted(self._files.latest(offloaded=False).items())]

    def with_real_names(self, reply: ModelReplied) -> ModelReplied:
        """The reply as it should be logged and run: a call through `call_tool` becomes one of the tool itself."""
        return replace(reply, calls=tuple(map(self._deferred.unwrap, reply.calls))) if self._deferred else reply

    @property
    def schema_tokens(self) -> int:
        """The estimate for the tools that every request lists."""
        return self._budget.tools_tokens

    @property
    def reads_files(self) -> bool:
        """Whether the model has the built-in `read_file`."""
        return "read_file" in self._budget.readers

    def apply(self, event: Event) -> None:
        view = self._fold.view
        self._changes.apply(event)
        if isinstance(event, FileWritten):
            self._files.apply(event)
        if self._deferred:
            self._deferred.apply(event, self._fold.state)
            if self._fold.view is not view:  # a mask, a summary or a rewind, which may have removed a found schema
                found, tokens = self._deferred.latest(self._budget.found_allowance)
                self._tools = (*self._always_listed, *found)
                self._budget.list_found(tokens)
                self._fallback_budget.list_found(tokens)

    async def admit(self, event: Event, files: Sequence[FileWritten] = ()) -> list[Event]:
        """The event as it should be logged, with its images, and with a preview after the file of a text that is long.

        `files` are those of a job that is starting. They are not in the log yet.
        """
        if isinstance(event, Rewound):
            await self.load_checkpoint(event)
        if isinstance(event, CallFinished) and event.attachments:
            return await self._admit_result(event)
        if isinstance(event, JobStarted) and not event.continues and any(map(is_visual, files)):
            return await self._admit_prompt(event, files)
        return await self._admit_text(event)

    async def _admit_prompt(self, job: JobStarted, files: Sequence[FileWritten]) -> list[Event]:
        room = self._budget.room_for(job)
        wanted = [(Attachment(f.path, self._fold.versions_of(f.path) + 1), f) for f in files if is_visual(f)]
        *offloaded, started = await self._admit_text(job)
        assert isinstance(started, JobStarted)
        room -= await asyncio.to_thread(text_tokens, started.prompt)
        images, note = await self._attach(wanted, int(room * PROMPT_IMAGES_SHARE))
        notice = await self._admit_text(MessageAdded(content=note, source="images"), room // 4) if note else []
        return [*self._enable(images), *offloaded, replace(started, attachments=images), *notice]

    async def _admit_result(self, result: CallFinished) -> list[Event]:
        wanted: list[Wanted] = []
        for attachment in dict.fromkeys(result.attachments):
            with suppress(NotFound):  # the call's writes were undone
                written = await asyncio.to_thread(self._files.find, attachment.path, attachment.version)
                wanted.append((attachment, written))
        images, note = await self._attach(wanted, self._budget.result_cap) if wanted else Attached((), "")
        content = "\n".join(filter(None, (result.content, note)))
        return [*self._enable(images), *await self._admit_text(replace(result, content=content, attachments=images))]

    async def _attach(self, wanted: Sequence[Wanted], tokens: int) -> Attached:
        readable = self.reads_files and self._max_images() != 0
        return await Attacher(self._renderer, tokens, self._image_limit, readable).attach(wanted)

    @property
    def _image_limit(self) -> int:
        """The view has images even for a model that takes none, since a fallback or a later job's model may."""
        return self._max_images() or DEFAULT_MAX_IMAGES

    def _enable(self, images: Sequence[Attachment]) -> list[Event]:
        return [ImagesEnabled()] if images and not self._fold.has_images else []

    async def _admit_text(self, event: Event, room: int | None = None) -> list[Event]:
        budget, readable = self._budget, self.reads_files
        match event:
            case CallFinished():
                field, cap = "content", budget.result_cap
                preview = min(PREVIEW_TOKENS, cap)
            case JobStarted() | MessageAdded() | Rewound():
                field = _TEXT_FIELDS[type(event)]
                room = room or (budget.room_for(event) if isinstance(event, JobStarted) else budget.room)
                cap = max(int(room * PROMPT_SHARE), MIN_RESULT_TOKENS)
                preview = max(cap // 3, MIN_RESULT_TOKENS)
            case _:
                return [event]
        text: str = getattr(event, field)
        if within(text, cap) if len(text) <= _INLINE_CHARS else await asyncio.to_thread(within, text, cap):
            return [event]
        path, preview = self._path_for(event), preview if readable else cap
        async with self._offloading:
            text, written, no_room = await asyncio.to_thread(
                offload, text, path, self._files, preview, readable, is_result=isinstance(event, CallFinished)
            )
        if no_room and isinstance(event, CallFinished) and event.outcome == "ok":
            event = replace(event, outcome="error")
        changes = {field: text, "path": path} if written and not isinstance(event, Rewound) else {field: text}
        return [*filter(None, [written]), replace(event, **changes)]

    def take_changes(self, *, with_files: bool = True) -> list[Event]:
        """What tools have changed since the last take, to admit. Raises ToolError, and undoes it, if it is unfit."""
        if not with_files:
            self._files.undo()
        try:
            changes = self._changes.take()
        except ToolError:
            self._files.undo()
            raise
        return [*self._files.take(), *changes]

    async def fit(self, summarise: Summariser) -> list[Event]:
        """Between steps: the masks and the summary that make the view fit. Raises ModelError if nothing can."""
        await self._fold.view.count_in_steps()
        past_limits = self._fold.has_images and self._images().past_limits(self._image_limit)
        if not past_limits and self._budget.fits(self._fold.view):
            return []
        return await self._plan(self._budget, summarise)

    async def _plan(self, budget: Budget, summarise: Summariser) -> list[Event]:
        if self._deferred:  # the edits will add the found tools to the list, so they must leave room for them
            budget = copy(budget)
            budget.list_found(self._deferred.latest(self._budget.found_allowance)[1])
        return await Shrinker(self._fold, budget).plan(summarise, self._image_limit)

    def _images(self) -> ViewImages:
        return ViewImages(self._fold.view, self._fold.prompt, self._fold.seen)

    async def load_images(self) -> list[Event]:
        """Fetch the bytes that `request` needs. Returns the mask for any image that can no longer be made."""
        if not self._fold.has_images or not (lost := await self._renderer.load(images := self._fold.view.images)):
            return []
        numbers = tuple(number for number, image in enumerate(images) if image in lost)
        return [ImagesMasked(images=numbers, reason="lost", error=next(iter(lost.values())))]

    def refusal_masks(self, *, singly: bool) -> Iterator[ImagesMasked]:
        """The masks under which to send a refused request again, the smallest first."""
        for images in self._images().suspects(singly=singly):
            yield ImagesMasked(images=tuple(each.number for each in images), reason="refused")

    def mask_all_images(self) -> list[Event]:
        if not (images := self._images().all):
            return []
        _, mask = mask_for_room(self._fold.view, images, self._budget)
        return [mask]

    def overflowed(self, window_tokens: int | None) -> list[Event]:
        """The provider refused the request as too long. Once these events are applied, `fit` shrinks it."""
        return [self._correction(self._budget, window_tokens)]

    async def fit_fallback(self, window_tokens: int | None, summarise: Summariser) -> list[Event]:
        """The fallback model refused the request as too long: the edits that make it fit. As `fit`, it may raise.

        The fallback's window is not logged, since it must not hold for the main model.
        """
        budget = self._fallback_budget.narrowed(self._correction(self._fallback_budget, window_tokens))
        edits = await self._plan(budget, summarise)
        self._fallback_budget = budget
        return edits

    def _correction(self, budget: Budget, window_tokens: int | None) -> WindowCorrected:
        view, window = self._fold.view, budget.window
        if window_tokens and MIN_WINDOW_TOKENS <= window_tokens < window:
            window = window_tokens
            if budget.used(view) > window:
                return WindowCorrected(window_tokens=window)
        if budget is not self._budget and not budget.fits(view):  # it has outgrown what was learnt before
            return WindowCorrected(window_tokens=window)
        ceiling = budget.fixed + int(min(view.tokens(), budget.room) * SHRINK_AFTER_OVERFLOW)
        return WindowCorrected(window_tokens=window, ceiling=max(ceiling, 1))

    def request(
        self, settings: Mapping[str, Any], *, fallback: bool = False, mask: ImagesMasked | None = None
    ) -> ModelRequest:
        """The next request, or the one that would follow `mask`. Call `load_images` first."""
        budget = self._fallback_budget if fallback else self._budget
        view = self._fold.view.without_images(mask) if mask else self._fold.view
        loaded = self._renderer.loaded
        return ModelRequest(
            instructions=self._fold.system_prompt,
            messages=self._messages(view),
            tools=self._tools,
            settings=settings,
            reply_tokens=budget.reply_room(budget.fixed + view.tokens()),
            images={image: loaded[image] for image in view.images if image in loaded} if loaded else {},
        )

    def edit_to(self, sent: ModelRequest) -> RequestEdit | None:
        """What to log of a request that hooks have changed, with the reply to it."""
        return self._fold.sent.edit(self._fold.system_prompt, self._fold.messages, sent)

    def _messages(self, view: WorkingView) -> Messages:
        """The view as the model gets it. The same object, until the view grows or is replaced."""
        known = self._last_sent[1] if self._last_sent[0] is view else Messages()
        if added := view.messages[len(known) :]:
            known = Messages(known + (self._deferred.as_written(added) if self._deferred else added), known.cache)
        self._last_sent = view, known
        return known

    def estimate(self, request: ModelRequest, reply: ModelReply | None = None) -> Usage:
        """Token counts for a request and its reply, where the provider gave none or has not been asked yet."""
        if request.messages is self._messages(self._fold.view) and request.tools is self._tools:
            tokens = self.context.tokens
        else:
            tokens = MESSAGE_TOKENS + text_tokens(request.instructions) + tools_tokens(request.tools)
            tokens = int(self._budget.scale * (tokens + sum(map(item_tokens, request.messages))))
        output = item_tokens(AssistantMessage(reply.content, reply.calls, reply.opaque)) if reply else 0
        return Usage(input_tokens=tokens, output_tokens=output)
