"""The jobs of a run. Each follows from the seed and its number, so none has to be kept."""

import random
from dataclasses import dataclass

from support.agents import call, script
from support.hooked import HOOKED, HOOKED_OUTPUT, bytes_for, with_secret

from .callbacks import PLANS

MODE = "navigator"
OPERATOR = "operator"
TENANTS = {
    "acme": {"weight": 3, "max_running": 16},
    "globex": {"weight": 1, "max_running": 6},
    "initech": {"weight": 2},
}
COLLECTION, DOCUMENT, NOTEBOOK, UPLOAD = "handbook", "hours", "team", "upload.bin"
"""Every owner uses these names, and the same names for sessions and idempotency keys."""


def owners(options):
    return [OPERATOR, *TENANTS] if options.tenants else [OPERATOR]


def tenant_of(owner):
    return None if owner == OPERATOR else owner


def client_of(operator, owner):
    return operator if owner == OPERATOR else operator.for_tenant(owner)


def mark(owner):
    """What `support.witness.OWNER_MARK` finds."""
    return f"~{owner}~"


def basic_steps(rng, label):
    """Each with its weight."""
    return [
        (30, call("slow", label=label, seconds=round(rng.uniform(0.05, 0.5), 2))),
        (22, call("effect", label=label)),
        (22, call("lookup", label=label)),
        (8, [call("slow", label=f"{label}a", seconds=0.1), call("lookup", label=f"{label}b")]),
        (7, call("guarded", label=label)),
        (6, call("add_todo", item=label)),
        (4, call("save_note", key=label, content="noted")),
        (1, call("bulky", label=label)),
    ]


def waiting_steps(rng, label):
    nap = call("nap", label=f"{label}n", seconds=round(rng.uniform(0, 2), 2))
    plan = rng.choice(list(PLANS))
    build = call("build", label=f"{label}b", plan=plan, timeout=PLANS[plan])
    edited = call("guarded", label=f"{label}-edit")
    return [(8, nap), (16, build), (3, edited), (4, [nap, build, edited, call("slow", label=label, seconds=0.2)])]


def hooked_steps(rng, label):
    return [
        (10, call("reveal", label=label)),
        (8, call(rng.choice(["effect", "lookup", "guarded"]), label=f"{label}-block")),
        (6, call("lookup", label=f"{label}-rewrite")),
        (6, call("slow", label=f"{label}-rewrite", seconds=0.2)),
    ]


def tenant_steps(rng, label):
    return [
        (8, call("whose", label=label)),
        (8, call("recall_notes", query="motto")),
        (5, call("get_knowledge", key=DOCUMENT)),
        (3, call("search_knowledge", query="opening")),
    ]


def file_steps(rng, label):
    return [(12, call("render", label=label))]


def make_script(rng, name, kinds, answer="done", depth=0):
    """One to three steps of calls, and the answer. `kinds` are the functions that propose steps."""

    def step(label):
        if not depth and rng.random() < 0.05:
            tasks = [make_script(rng, f"{label}c{n}", kinds, depth=1) for n in range(rng.randint(1, 2))]
            return [call("delegate", task=task) for task in tasks]
        weights, steps = zip(*(weighted for kind in kinds for weighted in kind(rng, label)), strict=True)
        return rng.choices(steps, weights)[0]

    return script(*(step(f"{name}.{n}") for n in range(rng.choice([1, 1, 2, 2, 3]))), f"{answer} {name}")


@dataclass
class Conversation:
    """A session's first job. `name` is unique in the run, and begins each of its labels."""

    name: str
    owner: str
    agent: str
    session: str | None
    """None if the submit names none. Its idempotency key then holds among all of its owner's jobs."""
    key: str
    kinds: list
    knowledge: str | None
    notebook: str | None
    has_upload: bool
    is_followed: bool
    seed: int

    def prompt(self, name):
        answer = "recite" if self.is_followed and name == self.name else "done"
        text = make_script(random.Random(f"{self.seed} {name}"), name, self.kinds, answer)
        return text if self.agent == "witness" else with_secret(text, self.session)

    async def submit(self, operator):
        files = {UPLOAD: bytes_for(self.name)} if self.has_upload else None
        given = {"session": self.session, "knowledge": self.knowledge, "notebook": self.notebook, "files": files}
        options = {option: value for option, value in given.items() if value}
        return await client_of(operator, self.owner).submit(
            self.prompt(self.name), agent=self.agent, mode=MODE, idempotency_key=self.key, **options
        )


def plan(options, owner, row):
    """Each owner has a conversation in each row, and those of one row share all their names."""
    name = f"{mark(owner) if options.tenants else ''}j{row}"
    rng, kinds = random.Random(f"{options.seed} plan {name}"), [basic_steps]
    is_named = not (options.tenants and row % 10 == 2)
    # Half of the jobs have hooks, since a job without any takes a shorter path to its tools.
    has_hooks = is_named and not options.upgrade_from and rng.random() < 0.5
    optional = {waiting_steps: not options.upgrade_from, hooked_steps: has_hooks}
    optional |= {tenant_steps: options.tenants, file_steps: options.files}
    return Conversation(
        name=name,
        owner=owner,
        agent=rng.choice([HOOKED, HOOKED_OUTPUT]) if has_hooks else "witness",
        session=f"s{row}" if is_named else None,
        key="first" if is_named else f"key{row}",
        kinds=kinds + [kind for kind, is_on in optional.items() if is_on],
        knowledge=COLLECTION if options.tenants else None,
        notebook=NOTEBOOK if options.tenants and row % 3 == 1 else None,
        has_upload=options.files and row % 7 == 0,
        is_followed=options.streams and row % 19 == 0,
        seed=options.seed,
    )


def conversations(options):
    sharing = owners(options)
    return (plan(options, sharing[number % len(sharing)], number // len(sharing)) for number in range(options.jobs))
