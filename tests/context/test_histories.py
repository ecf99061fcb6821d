"""Random sessions. Whatever happens in them, every request must be one that a provider takes."""

import random
from contextlib import suppress

import pytest

from airwing.context.log.fold import Fold
from airwing.context.log.past_view import view_at
from airwing.records import (
    Attachment,
    CallStarted,
    MessageAdded,
    ModelError,
    ModelReplied,
    ModelReply,
    Opaque,
    ToolError,
)
from airwing.records.log import LOGGED
from support.model_server import check_request
from support.pictures import screenshot

TEXTS = ["plain words ", "退款将在五个工作日内到账", "9f86d081884c7d65 ", '{"id": 12345},\n', "🙂\x00"]
SUMMARIES = [ModelReply(content="So far."), ModelReply(), ModelReply(content="long " * 9_000), ModelError("down")]


def check_pairs(request):
    """Opens with the user, and each reply's results follow it at once, in call order."""
    assert request.messages[0].role == "user"
    due = []
    for message in request.messages:
        assert getattr(message, "call_id", None) == (due.pop(0) if due else None)
        assert message.content.strip() or message.calls
        due += [call.id for call in getattr(message, "calls", ())]
    assert not due


class Cut(Exception):
    """The log stops here: the job was cancelled, or the session forked."""


class History:
    def __init__(self, make_session, seed):
        self.random = pick = random.Random(seed)
        self.session = make_session(
            pick.choice(["pilot", "navigator"]),
            window=pick.choice([4_000, 4_000, 8_000, 16_000]),
            tools=pick.sample(["read_file", "search_history"], pick.randint(0, 2)),
            schema_tokens=pick.choice([0, 1_300]),
        )
        self.plain = make_session().engine
        self.session.count = pick.choice([None, None, lambda _: 0, lambda _: 2_000, self.size])
        self.commit, self.session.commit = self.session.commit, self.commit_with_faults
        self.opaques = {}
        self.may_cut = False

    def size(self, request):
        return self.plain.estimate(request).input_tokens

    def chance(self, odds):
        return self.random.random() < odds

    def text(self, lead=""):
        chars = self.random.choices([10, 300, 1_500, 20_000], [5, 8, 5, 1])[0]
        return lead + (self.random.choice(TEXTS) * chars)[:chars]

    def commit_with_faults(self, *events):
        for event in events:  # a fork can stop even inside a commit
            self.commit(event)
            if self.may_cut and self.chance(0.01):
                raise Cut
        if self.chance(0.02):
            self.check_replay()
            self.session.crash()

    def check_replay(self):
        live, again = self.session.context, self.session.reloaded().context
        for name in ("messages", "history", "state", "system_prompt", "tokens", "working_tokens", "page_chars"):
            assert getattr(live, name) == getattr(again, name), name
        assert live.workspace.files() == again.workspace.files()

    async def run(self):
        session = self.session
        for job in range(self.random.randint(1, 4)):
            retry, self.may_cut = job and self.chance(0.25), False
            if not retry:
                self.lead = f"Prompt {job}. "
            self.instructions, self.overflows = f"Instructions {job}.", 0
            await session.start(self.text(self.lead), instructions=self.instructions, continues=bool(retry))
            if retry:
                session.commit(MessageAdded(content="Try again.", source="retry"))
            self.may_cut = True
            with suppress(Cut):
                for _ in range(self.random.randint(1, 25)):
                    await self.step()
                await self.reply(0, self.text())
            self.may_cut = False
            session.crash()
            if self.chance(0.7):
                session.end()
        self.check_replay()

    async def step(self):
        session = self.session
        if self.overflows < 1 and self.size(await session.request()) > 2_500 and self.chance(0.05):
            self.overflows += 1
            session.commit(*session.engine.overflowed(self.random.choice([None, 4_000])))
        if self.chance(0.05):
            await self.reply(0, "")
        calls = list(await self.reply(self.random.choices([1, 2, 5, 40], [12, 5, 3, 1])[0], self.text()[:1_500]))
        self.random.shuffle(calls)
        for call in calls:
            if self.chance(0.05):
                await session.admit(MessageAdded(content=self.text()))
            if self.chance(0.3):
                session.commit(CallStarted(call_id=call.id))
            self.use(session.context)
            await session.finish(call, self.text(), self.images(session.context.workspace))

    def images(self, workspace):
        paths = [f"{number}.png" for number in range(self.random.choices([0, 1, 4], [12, 3, 1])[0])]
        for number, path in enumerate(paths):
            workspace.write(path, screenshot(number))
        return tuple(Attachment(file.path, file.version) for file in workspace.files() if file.path in paths)

    def use(self, context):
        if self.chance(0.15):
            context.checkpoint()
        if self.chance(0.1):
            with suppress(ToolError):
                context.rewind(self.random.randint(0, 4), self.text())
        if self.chance(0.05):
            context.add(self.text())
        if self.chance(0.2):
            context.state.setdefault(self.random.choice("ab"), []).append(self.random.random())
        if self.chance(0.05):
            context.workspace.write(self.random.choice("ab"), self.text())

    async def reply(self, calls, content):
        session = self.session
        session.summary = self.random.choice(SUMMARIES)
        self.check(await session.request())
        opaque = Opaque("another", [self.text()]) if self.chance(0.2) else None
        self.opaques[len(self.opaques)] = opaque
        return await session.reply(calls, content, {"reply": len(self.opaques) - 1, "text": self.text()}, opaque)

    def check(self, request):
        session = self.session
        for asked in (request, *session.summary_requests):
            check_pairs(asked)
            check_request(asked)
            assert self.size(asked) + asked.reply_tokens <= session.window
        session.summary_requests.clear()
        assert self.size(request) <= session.context.working_tokens
        assert self.size(request) + request.reply_tokens <= session.context.window_tokens
        assert request.instructions == self.instructions
        assert any(self.lead in message.content[:200] for message in request.messages if message.role == "user")
        for message in request.messages:
            if message.role == "assistant" and message.calls:
                assert message.opaque == self.opaques[message.calls[0].arguments["reply"]]


@pytest.mark.parametrize("seed", range(40))
async def test_every_request_of_a_random_session_is_valid_and_fits(make_session, seed):
    history = History(make_session, seed)
    await history.run()
    session, fold = history.session, Fold()
    for event in (events := session.events()):
        fold.apply(event)
    assert (fold.messages, fold.state) == (session.context.messages, session.context.state)
    for reply in session.events(ModelReplied)[-2:]:
        assert view_at(events, reply.id) in [(request.instructions, request.messages) for request in session.requests]


async def test_the_random_sessions_reach_every_kind_of_event(make_session):
    seen = set()
    for seed in range(8):
        await (history := History(make_session, seed)).run()
        seen.update(map(type, history.session.events()))
    assert seen >= {kind for kind in LOGGED if kind.__module__ == "airwing.records.context_events"}
