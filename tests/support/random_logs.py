"""Seeded logs with every kind of event that a fold acts on, in orders that a worker or a fork could leave."""

import random

from airwing.context.deferred import STATE_KEY
from airwing.context.log.fold import Fold
from airwing.records import (
    Attachment,
    CallDecided,
    CallFinished,
    CallResolved,
    CallRewritten,
    CallStarted,
    CallWaiting,
    ChildEnded,
    FileWritten,
    JobEnded,
    JobStarted,
    JobStatus,
    KnowledgeFiltered,
    MessageAdded,
    ModelFailed,
    ModelReplied,
    Opaque,
    ShownPassage,
    ToolCall,
    Usage,
)
from airwing.records import context_events as c
from airwing.records.log import decode, encode, stamp
from airwing.records.request_edits import MessageRange, NewMessage, RequestEdit

DEFERRED = [f"tool{number}" for number in range(6)]
PATHS = ["a.txt", "b.png", "outputs/chart.png", "outputs/work-c1.txt", "inputs/message-0123abcd.txt"]
WORDS = ["never", "plain", "退款", "see [2]", '"id":', "12345", "\n  ", "🙂"]


class RandomLog:
    def __init__(self, seed, length):
        self.random, self.events, self.fold, self.jobs, self.calls = random.Random(seed), [], Fold(), 0, 0
        self.start_job()
        while len(self.events) < length:
            self.random.choices([self.step, self.edit_view, self.aside, self.start_job], [5, 5, 2, 1])[0]()

    def add(self, event):
        self.events.append(stamp(decode(encode(event)), len(self.events) + 1, f"job{self.jobs}", len(self.events)))
        self.fold.apply(self.events[-1])

    def maybe(self, odds, value=True, otherwise=None):
        return value if self.random.random() < odds else otherwise

    def pick(self, *choices):
        return self.random.choice(choices)

    def text(self):
        return " ".join(self.random.choices(WORDS, k=self.pick(1, 12, 40, 250)))

    def start_job(self):
        if self.jobs and self.maybe(0.7):  # otherwise it is a fork
            self.add(JobEnded(status=JobStatus.CANCELLED))
        if self.maybe(0.2):
            self.add(KnowledgeFiltered(where={"team": [self.jobs]}))
        self.jobs += 1
        terms = {"instructions": self.maybe(0.2, "Be brief.", "Be exact."), "model": self.maybe(0.2, "other", "one")}
        self.add(JobStarted(prompt=self.text(), continues=bool(self.maybe(0.3)), attachments=self.images(), **terms))

    def step(self):
        calls = [self.call() for _ in range(self.pick(0, 1, 1, 3))]
        ranges = MessageRange("previous", 0, 2), NewMessage("user", self.text()), MessageRange("view", 1, 4)
        edit = self.pick(RequestEdit(same_instructions=True, messages=ranges), RequestEdit(instructions=self.text()))
        reply = {"opaque": self.maybe(0.2, Opaque("p", [self.text()])), "request_edit": self.maybe(0.3, edit)}
        usage = Usage(input_tokens=int(self.fold.view.tokens() * self.pick(1.3, 1.4, 9)) + 300)
        self.add(ModelReplied(content=self.text(), calls=tuple(calls), usage=usage, **reply))
        for call in self.random.sample(calls, len(calls)):
            self.run(call)
            if self.maybe(0.05):
                self.start_job()
                return
            self.finish(call)

    def call(self):
        self.calls += 1
        arguments = self.pick(
            {},
            {"text": self.text(), "rows": [{"cell": self.text()}, 1.5, None]},
            {f"field{number}": self.text() for number in range(9)},
        )
        name = self.pick("work", "work", "search_knowledge", *DEFERRED[:3])
        return ToolCall(name, arguments, f"c{self.calls}", via=self.maybe(0.2, "call_tool", ""))

    def run(self, call):
        kind = self.pick("question", "approval", "sleep", "child", "callback")
        for event in (
            CallStarted(call_id=call.id),
            CallWaiting(call_id=call.id, name=call.name, kind=kind),
            CallDecided(call_id=call.id, verdict=self.pick("answered", "denied"), text=self.text()),
            CallDecided(call_id=call.id, verdict="approved", arguments={"edited": 1}),
            CallRewritten(call_id=call.id, arguments={"hooked": 1}),
            self.pick(CallResolved(call_id=call.id, result="late"), ChildEnded(call_id=call.id, child_id="child")),
        ):
            if self.maybe(0.25):
                self.add(event)
        if self.maybe(0.6):
            self.aside()

    def finish(self, call):
        if path := self.maybe(0.2, f"outputs/work-{call.id}.txt"):
            self.write(path)
        numbers = self.random.sample(range(1, 12), 2)
        passages = tuple(ShownPassage(number=n, key="k", line=n % 3, text=self.pick(*WORDS)) for n in numbers)
        extras = {"path": path, "passages": self.maybe(0.3, passages), "attachments": self.images()}
        self.add(CallFinished(call_id=call.id, name=call.name, content=self.maybe(0.3, "same", self.text()), **extras))

    def images(self):
        if not self.maybe(0.25):
            return ()
        self.add(c.ImagesEnabled())
        self.write("b.png")
        return (Attachment("b.png", len(self.fold.files["b.png"]), width=90, height=90),)

    def write(self, path):
        blob = f"blob{len(self.events)}"
        self.add(FileWritten(path=path, blob=blob, size=len(self.events), original=self.maybe(0.5, blob, "")))

    def aside(self):
        if self.maybe(0.2):
            self.write(self.pick(*PATHS))
            return
        found = {"names": self.random.sample(DEFERRED, 2), "at": len(self.events)}
        self.add(
            self.pick(
                MessageAdded(content=self.text(), source=self.pick("user", "tool")),
                c.StateChanged(edits=(c.StateEdit("set", (self.pick(STATE_KEY, "mine"),), found),)),
                c.Checkpointed(checkpoint=self.fold.last_checkpoint + 1),
                c.Rewound(checkpoint=self.pick(*self.fold.checkpoints), message=self.text(), quote_chars=900),
                ModelFailed(model="one", kind=self.pick("overflow", "unavailable"), error="down"),
            )
        )

    def edit_view(self):
        length = len(self.fold.view)
        what = self.pick("results", "results", "arguments", "arguments", "replies", "messages", "prompt")
        readers = self.pick((), ("search_history",), ("read_file", "search_history"))
        mask = c.Masked(what=what, stop=length, keep_chars=self.pick(0, 0, 20, 90, 200, 400), readers=readers)
        others = (
            c.Summarised(content=self.text(), stop=self.random.randint(1, length), kept=(0,), quote_chars=3),
            c.ImagesMasked(images=(0, 2)),
            c.WindowCorrected(window_tokens=self.pick(4_000, 9_000), ceiling=self.maybe(0.5, 2_000)),
        )
        self.add(self.maybe(0.7, mask, self.pick(*others)))
