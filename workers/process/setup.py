"""From a claim to an `AgentLoop`: fold the log, bind the tools, log the start, and put the loop's parts together."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial

from ...config.prices import has_price
from ...context.context import passages_of
from ...context.deferred import DeferredTools
from ...context.engine import Engine
from ...context.indexes import Indexes, Owner
from ...context.workspace.files import Files
from ...context.workspace.offload import offload_path
from ...models.catalog import context_window
from ...models.images import max_images
from ...models.resolve import is_remote
from ...records import Event, JobResumed, JobStarted, Limits, MessageAdded, ModelRequest
from ...records.transitions import Claim, JobInput
from ...records.usage import DEFAULT_MAX_STEPS
from ...stores.knowledge.scratch.store import ScratchVectors
from ...stores.outages import retry_on_outage, retrying
from ...stores.protocols.call_gate import call_gate_of
from ...stores.protocols.notes import NoteStore
from ...tools import Tool
from ...tools.builtin.skill_folders import Skill
from ...tools.define.contexts import JobScope, Spent
from ...tools.run.schema_size import schema_warning, warn_once
from ...tools.run.threads import JobThreads
from ...tools.run.toolbox import Toolbox
from ..definition import around_of, delegate_of, groups_of, output_of
from ..hooks import tracing
from ..hooks.chain import Hook
from ..hooks.metrics import Metrics
from ..hooks.pacing import Pacing
from ..loop.admission import CallAdmission, PaceOnlyGate
from ..loop.agent_loop import AgentLoop
from ..loop.call_results import CallResults
from ..loop.children import Children, child_groups, is_clone
from ..loop.final_reply import validate_final_reply
from ..loop.journal import Journal
from ..loop.limits import JobLimits
from ..loop.model_attempt import ModelSender
from ..loop.model_call import ModelCaller
from ..loop.output_check import OutputCheck
from ..loop.playback import Playback
from ..loop.progress import ProgressWriter
from ..loop.replaying import ReplayDispatcher, ReplayWaits, ReplayWindow
from ..loop.slot_wait import SlotWait
from ..loop.state import JobState
from ..loop.tool_calls import CallDispatcher
from ..loop.waits import Waits
from ..loop.window import Window
from .guardrails import check_prompt, job_guard
from .imported import check_history
from .instructions import agent_instructions, file_list, output_rule
from .knowledge import job_knowledge, with_session_filter
from .log_loader import LogLoader
from .mcp_servers import bind_servers
from .replays import open_replay
from .worker_services import TenantServices, WorkerServices

_RETRY_NOTICE = "[The task was stopped before its end. Go on from where it stands, and do not repeat what is done.]"


async def open_job(worker: WorkerServices, claim: Claim, journal: Journal, loader: LogLoader) -> AgentLoop:
    """Raises ConfigError if the job cannot run as it is defined, and UnsupportedVersion at a newer event."""
    store, job = worker.stores.sessions, claim.job
    log = await loader.read()
    started = log.started

    own = await worker.within(job.info.tenant)
    playback = None
    if job.info.origin_kind == "replay":
        claim, playback = await open_replay(worker.stores, claim, journal)
    setup = _JobSetup(worker, own, with_session_filter(claim, log.filtered), journal, started, playback)
    mcp_tools, notices = await bind_servers(worker, setup.agent, setup.config, setup.groups)
    read_skills = partial(worker.registry.skills, setup.agent, setup.config)
    skills = await asyncio.to_thread(read_skills) if setup.config.skills else read_skills()
    if setup.sandbox:
        await setup.sandbox.check()
    toolbox = setup.bind_tools(mcp_tools, skills)
    await loader.apply(log, setup.engine, setup.state)
    loader.blank = partial(setup.blank, toolbox)
    loop = setup.build_loop(toolbox)

    # A claim has the input only if the job has no event yet. A job that paused before it started must fetch it.
    if given := claim.input or (not started and await retry_on_outage(lambda: store.input(job.info.id))):
        given = await check_prompt(setup.guard, store, journal.lease, job, given)
        await check_history(setup.guard, setup.engine, journal)
        if not job.spec.retry_of:  # the messages came before this job's prompt, but after a retry's
            await loop.window.read_carried()
        await journal.commit(*await setup.first_events(given, toolbox))
    else:
        await journal.commit(JobResumed(worker=worker.id, takeover=claim.takeover))
    for notice in notices:
        await loop.window.notify("mcp_unavailable", notice)
    return loop


class _JobSetup:
    """Works out a job's models, limits, groups and context, and builds its loop from them."""

    def __init__(
        self,
        worker: WorkerServices,
        own: TenantServices,
        claim: Claim,
        journal: Journal,
        started: JobStarted | None,
        playback: Playback | None,
    ) -> None:
        self.stores, self.queue = own
        registry, settings, info, spec = worker.registry, worker.settings, claim.job.info, claim.job.spec
        self.worker, self.job, self.journal, self.state = worker, claim.job, journal, JobState()
        self.agent, self.config = registry.agents[info.agent], registry.modes[info.mode]
        self.threads = JobThreads(worker.threads, info.parent or info.id)
        self.output = None if is_clone(claim.job) else output_of(self.agent)

        # A deploy changes the model, the limits and the window of new jobs only.
        model = registry.model(self.agent, self.config)
        if started and started.model != model.name and is_remote(started.model, settings.providers):
            model = registry.resolve(started.model)
        self.models = (model, *filter(None, [registry.fallback(self.agent)]))
        limits = self.config.limits.strictest(self.agent.limits, spec.limits)
        limits = limits if limits.max_steps else limits.strictest(Limits(max_steps=DEFAULT_MAX_STEPS))
        self.limits = started.limits if started else limits
        self.window_tokens = started.window_tokens if started else settings.context_window or context_window(model)

        self.groups = child_groups(spec, groups_of(self.agent, self.config, settings.mcp, child=bool(info.parent)))
        self.sandbox = registry.sandbox_for(self.groups)

        self.playback = playback
        self.engine = self._new_engine()
        self.guard = job_guard(
            registry, claim.job, self.threads, lambda call_id, text: self.progress.add(call_id, text)
        )
        self.progress = ProgressWriter(worker.stores.sessions, journal, self.state, self.guard)
        parts = self.engine, journal, self.state, self.guard
        self.window = ReplayWindow(*parts, playback) if playback else Window(*parts)

    def _new_engine(self) -> Engine:
        worker, released = self.worker, self.journal.released
        return Engine(
            self.job.info.id,
            self.config,
            blobs=retrying(worker.stores.blobs, released),
            scope=self.job.scope,
            knowledge=job_knowledge(worker, self.stores.library, self.job, released),
            window_tokens=self.window_tokens,
            require_room=retrying(worker.stores, released).require_room,
            indexes=Indexes(self._vectors),
            max_images=partial(max_images, self.models[0], worker.settings.max_images),
            path_for=self.playback.offload_path if self.playback else offload_path,
        )

    def _vectors(self, owner: Owner) -> ScratchVectors:
        notebook = self.job.info.notebook if owner == "notebook" else None
        return self.stores.scratch_vectors(
            "tools" if owner == "tools" else self.stores.owner_name(notebook, self.job.scope)
        )

    def bind_tools(self, mcp_tools: Sequence[Tool], skills: Sequence[Skill]) -> Toolbox:
        info, journal = self.job.info, self.journal

        def spent() -> Spent:
            return Spent(journal.standing.usage[0], self.state.steps, journal.clock.seconds)

        def notes(max_notes: int) -> NoteStore:
            scope = replay.scope if (replay := self.job.spec.replay) and replay.shared_notes else self.job.scope
            return retrying(self.stores.notebook(info.notebook, scope, max_notes), journal.released)

        names = info.id, info.session, info.agent, info.mode
        scope = JobScope(
            *names, info.metadata, self.limits, spent, notes, self.progress.add, info.tenant, self.playback is not None
        )
        toolbox = Toolbox(
            self.engine.context,
            scope,
            tools=[*delegate_of(self.agent, self.groups), *self.agent.tools, *mcp_tools],
            groups=[group for group in self.groups if group not in self.worker.settings.mcp],
            skills=skills,
            sandbox=self.sandbox,
            around_tool=around_of(self.agent),
            threads=self.threads,
        )
        self._offer(toolbox, self.engine, self.state)
        if warning := schema_warning(info.agent, self.config, self.window_tokens, self.engine.schema_tokens, skills):
            warn_once(warning)
        return toolbox

    def _offer(self, toolbox: Toolbox, engine: Engine, state: JobState) -> None:
        state.polling = {name for name, tool in toolbox.toolset.tools.items() if tool.polls is True}
        engine.offer(toolbox.specs, self.agent.model_settings.get("max_tokens"), toolbox.own_names)
        if (toolset := toolbox.toolset).deferred:
            engine.defer(DeferredTools(list(toolset.deferred.values()), toolset.specs, toolset.proxy))

    def blank(self, toolbox: Toolbox) -> tuple[Engine, JobState]:
        """An engine and a state like the job's own, before any event."""
        engine, state = self._new_engine(), JobState()
        self._offer(toolbox, engine, state)
        return engine, state

    def build_loop(self, toolbox: Toolbox) -> AgentLoop:
        worker, engine, journal, state = self.worker, self.engine, self.journal, self.state
        mode, store = self.job.info.mode, worker.stores.sessions
        step_timer = worker.meter.step_timer(mode, lambda: journal.clock.seconds, lambda: not state.open_calls)
        journal.listeners += (engine.apply, state.apply, step_timer)
        limits = JobLimits(
            own=self.limits,
            ancestors=self.job.spec.ancestors,
            journal=journal,
            state=state,
            draining=worker.draining,
            unpriced_model=self._unpriced_model,
            can_retry=not self.playback,
        )
        slot = SlotWait(journal, worker.draining, worker.slots)
        guard, hooks = self.guard, self._built_in_hooks(limits, slot)
        # Last, so that the built-in hooks see a result only once it has been checked.
        call_hooks = [*hooks, guard] if guard.call_hooks or guard.input_hooks else hooks
        model = ModelCaller(
            models=self.models,
            settings=self.agent.model_settings,
            image_limits=worker.settings.max_images,
            sender=ModelSender(guard, hooks, worker.settings.prices, engine.estimate, limits.check, journal, slot),
            engine=engine,
            journal=journal,
            state=state,
            drafts=store,
            slot=slot,
            draining=worker.draining,
            retry_seconds=worker.settings.model_retry_seconds,
            depth=len(self.job.spec.ancestors),
            streams=not guard.output_hooks,
        )
        names = set(toolbox.toolset.tools)
        validate = partial(validate_final_reply, tools=names, output=self.output, threads=self.threads)
        output = OutputCheck(guard, validate, self.output is not None, journal)
        return AgentLoop(
            state,
            limits,
            self.window,
            model,
            self._dispatcher(toolbox, call_hooks),
            output,
            passages_of(engine.context),
        )

    def _dispatcher(self, toolbox: Toolbox, hooks: Sequence[Hook]) -> CallDispatcher:
        worker, engine, journal, state = self.worker, self.engine, self.journal, self.state
        waits = (ReplayWaits if self.playback else Waits)(
            journal=journal,
            queue=worker.queue,
            store=worker.stores.sessions,
            approval_seconds=self.agent.approval_seconds or self.config.approval_seconds,
            attended=worker.attended,
        )
        children = Children(
            self.job, self.agent, self.limits, self.groups, engine.context, state, self.queue, self.stores
        )
        results = CallResults(engine, self.window, journal, state, self.guard, waits, children)
        dispatcher = CallDispatcher
        if self.playback and (replay := self.job.spec.replay):
            recorded_files = Files(worker.stores.blobs, replay.scope)
            dispatcher = partial(ReplayDispatcher, playback=self.playback, recorded_files=recorded_files)
        return dispatcher(
            toolbox=toolbox,
            hooks=hooks,
            guard=self.guard,
            children=children,
            engine=engine,
            window=self.window,
            journal=journal,
            state=state,
            waits=waits,
            results=results,
            progress=self.progress,
            draining=worker.draining,
        )

    def _built_in_hooks(self, limits: JobLimits, slot: SlotWait) -> list[Hook]:
        """Outermost first, so the wait for a turn counts in no timing. A hook that is not in use is left out."""

        def expected_tokens(request: ModelRequest) -> int:
            return self.engine.estimate(request).input_tokens + self.state.last_usage.output_tokens

        hooks: list[Hook] = []
        store, settings = self.worker.stores.sessions, self.worker.settings
        if settings.rate_limits or self.job.info.parent or self.job.info.group or self.job.info.tenant:
            admission = CallAdmission(
                gate=call_gate_of(store) or PaceOnlyGate(store),
                journal=self.journal,
                state=self.state,
                limits=limits,
                slot=slot,
                prices=settings.prices,
                estimate=self.engine.estimate,
            )
            hooks.append(Pacing(store, settings.rate_limits, expected_tokens, admission.wait))
        hooks.append(Metrics(self.worker.meter))
        if tracing.enabled():
            hooks.append(tracing.Tracing(reply_text=not self.guard.output_hooks))
        return hooks

    def _unpriced_model(self) -> str | None:
        """An application's own model may report its cost itself, so it counts as unpriced only after a reply."""
        if self.journal.standing.usage[0].unpriced:
            return self.models[0].name
        named, prices = self.worker.settings.providers, self.worker.settings.prices
        return next((m.name for m in self.models if is_remote(m.name, named) and not has_price(m.name, prices)), None)

    async def first_events(self, given: JobInput, toolbox: Toolbox) -> list[Event]:
        info, retry_of = self.job.info, self.job.spec.retry_of
        instructions = [
            await agent_instructions(self.agent, info.metadata, self.threads, self.limits.max_seconds),
            *toolbox.toolset.instructions(),
            file_list(given.files, self.engine.named_files()) if self.engine.reads_files else "",
            output_rule(self.output) if self.output else "",
        ]
        started = JobStarted(
            prompt=given.prompt,
            instructions="\n\n".join(filter(None, instructions)),
            agent=info.agent,
            mode=info.mode,
            model=self.models[0].name,
            tools=tuple(spec.name for spec in toolbox.specs),
            limits=self.limits,
            window_tokens=self.window_tokens,
            working_tokens=min(self.config.working_tokens or self.window_tokens, self.window_tokens),
            worker=self.worker.id,
            continues=self.engine.last_job == retry_of,
        )
        again = retry_of and await self.engine.has_started(retry_of)
        notice = [MessageAdded(content=_RETRY_NOTICE, source="retry")] if again else []
        return [*given.files, *await self.window.admit(started, given.files), *notice]
