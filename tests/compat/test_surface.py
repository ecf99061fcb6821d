"""A program written against a release keeps working: today's public surface is a superset of each release's.

`surface-COMMIT.txt` is a release's surface, and never changes. `surface.txt` is today's, so that a new name is never
public by accident. After adding one, record it with `python tests/compat/test_surface.py`.
"""

import ast
import dataclasses
import enum
import importlib
import inspect
import re
from pathlib import Path
from typing import Protocol

import pytest
import typer.main

from airwing import stores
from airwing.cli.app import app as cli
from airwing.config import settings
from airwing.records import ReplyRestarted, TextDelta
from airwing.records.log import LOGGED
from airwing.stores.queue.submission import SubmitOptions
from airwing.testing import AsyncInMemoryClient
from airwing.tools.groups import _BUILT_IN, group_tools
from airwing.web import create_app
from airwing.workers.inprocess import RunOptions

SNAPSHOT = Path(__file__).with_name("surface.txt")
RELEASES = sorted(SNAPSHOT.parent.glob("surface-*.txt"))
STORES = re.compile(r"airwing\.stores\.(Session|Blob|Document|Note)Store\.")
FOLDERS = ["records", "config", "stores", "context", "models", "tools", "client", "workers", "testing", "web"]
FOLDERS += ["records.transitions"]
# Only a client makes these, so how they are made is private.
HANDLES = re.compile(r"(Async)?(Job|Session|Group|Notebook|Collection|Schedule|Tenant|Webhook)$|Update$")
# These promise the methods of the public Protocols. Their other methods are for Airwing's own use.
STOCK_STORES = re.compile(r"airwing\.stores\.(Redis|InMemory)(Session|Blob|Document)Store$")
PROTOCOLS = [kind for name in stores.__all__ if Protocol in getattr(kind := getattr(stores, name), "__bases__", ())]


def signature(function):
    """Names, kinds and defaults. Annotations are left out: how they print depends on the Python."""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    text = str(inspect.Signature([p for p in parameters if p.name != "self" and not p.name.startswith("_")]))
    return re.sub(r"<([^<>]|<\w+>)*>|Ellipsis", "...", text)  # a lambda's repr holds "<lambda>"


def members(path, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{path}.{member.name}" for member in kind)
    elif dataclasses.is_dataclass(kind):
        yield from (f"{path}.{field.name}" for field in dataclasses.fields(kind) if field.name[0] != "_")
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("airwing.")]
    for name, member in {name: member for base in ours for name, member in vars(base).items()}.items():
        if STOCK_STORES.match(path) and not any(hasattr(protocol, name) for protocol in PROTOCOLS):
            continue
        if not name.startswith(("_", "test_")):
            if inspect.isfunction(member):
                yield f"{path}.{name}{signature(member)}"
            elif isinstance(member, property):
                yield f"{path}.{name}"


def exports():
    for folder in FOLDERS:
        module = importlib.import_module(f"airwing.{folder}")
        for name in module.__all__:
            path, value = f"airwing.{folder}.{name}", getattr(module, name)
            if inspect.isclass(value) and "records" not in folder and value.__module__.startswith("airwing.records."):
                yield path
            elif inspect.isclass(value):
                made = inspect.isfunction(value.__init__) and value.__init__.__module__.startswith("airwing.")
                made = (made or dataclasses.is_dataclass(value)) and not HANDLES.match(name)
                yield f"{path}{signature(value.__init__)}" if made else path
                yield from members(path, value)
            else:
                yield f"{path}{signature(value)}" if inspect.isfunction(value) else path
    yield from (f"submit({name}=)" for name in SubmitOptions.__annotations__)
    yield from (f"run({name}=)" for name in RunOptions.__annotations__)


def commands(command, path):
    yield path
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in [*parameter.opts, *parameter.secondary_opts])
    for name, child in getattr(command, "commands", {}).items():
        if not child.hidden:
            yield from commands(child, f"{path} {name}")


def routes():
    client = AsyncInMemoryClient()
    paths = create_app(client).openapi()["paths"]
    client.close()
    for path, methods in paths.items():
        for method, operation in methods.items():
            if "Internal" in operation.get("tags", ()):
                continue
            yield (route := f"route {method.upper()} {path}")
            yield from (f"{route} ?{p['name']}" for p in operation.get("parameters", ()) if p["in"] == "query")


def surface():
    yield from exports()
    yield from commands(typer.main.get_command(cli), "command airwing")
    yield from routes()
    yield from (f"setting AIRWING_{name.upper()}" for name in settings.Settings.model_fields)
    for section, model in settings._SECTIONS.items():
        yield from (f"setting AIRWING_{section}__<NAME>__{name}".upper() for name in model.model_fields)
    yield from (f"event {kind.type}" for kind in (*LOGGED, TextDelta, ReplyRestarted))
    for group in _BUILT_IN:
        for tool in group_tools(group):
            yield f"tool {group}: {tool.name}({', '.join(tool.parameters.get('properties', ()))})"


def parameters(text):
    """A signature's positional names, the default of each name (None if it is required), and its `*` and `**`."""
    given = ast.parse(f"def f({text}: ...").body[0].args
    positional = [argument.arg for argument in given.posonlyargs + given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults + given.kw_defaults
    names = positional + [argument.arg for argument in given.kwonlyargs]
    by_keyword = {argument.arg for argument in given.args + given.kwonlyargs}
    accepted = by_keyword | {star for star, has in (("*", given.vararg), ("**", given.kwarg)) if has}
    return positional, {name: d and ast.unparse(d) for name, d in zip(names, defaults, strict=True)}, accepted


def still_accepts(old, new):
    """Whether every call that fits the signature `old` means the same under `new`."""
    (old_order, old_defaults, old_accepted), (order, defaults, accepted) = parameters(old), parameters(new)
    return (
        order[: len(old_order)] == old_order
        and accepted >= old_accepted
        and all(default in (None, defaults[name]) for name, default in old_defaults.items())
        and all(defaults[name] for name in defaults.keys() - old_defaults.keys())
    )


def breaks(released, today):
    """The lines of a release that today's surface does not honour, and what today's adds to a store's duties."""
    signatures = dict(line.partition("(")[::2] for line in today)

    def kept(line):
        name, _, old = line.partition("(")
        if line in today or name not in signatures or name in ("submit", "run"):
            return line in today
        if name.startswith("tool "):  # a model names its arguments, in any order
            return set(re.findall(r"\w+", old)) <= set(re.findall(r"\w+", signatures[name]))
        return not old or (bool(signatures[name]) and still_accepts(old, signatures[name]))

    return sorted(
        [line for line in released if not kept(line)] + [line for line in today - released if STORES.match(line)]
    )


@pytest.fixture(scope="module")
def today():
    return set(surface())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_todays_surface_is_a_superset_of_the_releases(release, today):
    assert breaks(set(release.read_text().splitlines()), today) == []


def test_nothing_is_public_by_accident(today):
    assert today == set(SNAPSHOT.read_text().splitlines()), "make the new names private, or record them"


@pytest.mark.parametrize(
    ("old", "new", "allowed"),
    [
        ("f(a, b=1)", "f(a, b=1, c=None, *, d=2)", True),
        ("f(a, *, b, c=1)", "f(a=0, *, c=1, b=2)", True),
        ("f(a, *, b=1)", "f(a, b=1)", True),
        ("tool g: t(a, b)", "tool g: t(b, c, a)", True),
        ("f(a, b=1)", "f(a)", False),
        ("f(a, b)", "f(b, a)", False),
        ("f(a, b=1)", "f(a, c=2, b=1)", False),
        ("f(a, b=1)", "f(a, *, b=1)", False),
        ("f(a)", "f(a, /)", False),
        ("f(a)", "f(a, *, b)", False),
        ("f(a=1)", "f(a=2)", False),
        ("f(a=1)", "f(a)", False),
        ("f(a, **options)", "f(a)", False),
        ("f(a)", "f", False),
        ("f(a)", "g(a)", False),
        ("submit(delay=)", "submit(wait=)", False),
        ("tool g: t(a, b)", "tool g: t(a)", False),
        ("airwing.stores.BlobStore.get(name)", "airwing.stores.BlobStore.get(name, start=0)", False),
    ],
)
def test_only_an_addition_that_no_program_or_store_would_notice_passes(old, new, allowed):
    assert (not breaks({old}, {new})) == allowed


def test_a_store_protocol_gains_no_method():
    released = {"airwing.stores.BlobStore.get(name)"}
    assert breaks(released, {*released, "airwing.stores.BlobStore.size(name)"}) == [
        "airwing.stores.BlobStore.size(name)"
    ]


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(set(surface()))))
