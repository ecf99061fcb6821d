"""The public surface is promised for good. After adding to it, record it: `python tests/test_surface.py`."""

import dataclasses
import enum
import importlib
import inspect
import re
from pathlib import Path

import typer.main

from airwing.cli.app import app as cli
from airwing.client.submission import SubmitOptions
from airwing.config import settings
from airwing.records import ReplyRestarted, TextDelta
from airwing.records.log import LOGGED
from airwing.testing import AsyncInMemoryClient
from airwing.tools.groups import _BUILT_IN, group_tools
from airwing.web import create_app
from airwing.workers.inprocess import RunOptions

SNAPSHOT = Path(__file__).with_name("surface.txt")
FOLDERS = ["records", "config", "stores", "context", "models", "tools", "client", "workers", "testing", "web"]
FOLDERS += ["records.transitions"]
# Only a client makes these, so how they are made is private.
HANDLES = re.compile(r"(Async)?(Job|Session|Group|Notebook|Collection)$|Update$")


def signature(function):
    """Names, kinds and defaults. Annotations are left out: how they print depends on the Python."""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    text = str(inspect.Signature([p for p in parameters if p.name != "self" and not p.name.startswith("_")]))
    return re.sub(r"<[^<>]*>|Ellipsis", "...", text)


def members(path, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{path}.{member.name}" for member in kind)
    elif dataclasses.is_dataclass(kind):
        yield from (f"{path}.{field.name}" for field in dataclasses.fields(kind) if field.name[0] != "_")
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("airwing.")]
    for name, member in {name: member for base in ours for name, member in vars(base).items()}.items():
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


def test_the_public_surface_is_as_recorded():
    recorded, found = set(SNAPSHOT.read_text().splitlines()), set(surface())
    assert sorted(recorded - found) == [], "these were promised, and have changed or gone"
    assert sorted(found - recorded) == [], "these are new: make them private, or record them"


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(set(surface()))))
