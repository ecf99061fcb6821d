"""Loading the users' own code that the settings name."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from ..records import ConfigError


def import_module(name: str, setting: str) -> ModuleType:
    """Import a dotted name, also from the working directory, or a `.py` file."""
    try:
        if name.endswith(".py"):
            return _import_file(Path(name).expanduser().resolve())
        _prepend_to_path(Path.cwd())
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise ConfigError(
            f"Cannot import {name!r}, named in {setting}: {type(error).__name__}: {error}{_failing_line(error)}"
        ) from error


def import_object(path: str, setting: str) -> Any:
    """Import `package.module.name`, or `package.module:name`."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    if not module or (found := getattr(import_module(module, setting), name, None)) is None:
        raise ConfigError(f"{setting}={path} names nothing. Write it as package.module.name.")
    return found


def import_extra(module: str, extra: str, setting: str) -> ModuleType:
    """Import a module that needs one of Airwing's extras, which `setting` has asked for."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"{setting} needs Airwing's extra `{extra}` ({error}). "
            f"Add [{extra}] to what you installed Airwing from, as in `pip install '.[{extra}]'`."
        ) from None


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    name = path.stem
    while loaded := sys.modules.get(name):
        if getattr(loaded, "__file__", None) == str(path):
            return loaded
        name += "_"
    _prepend_to_path(path.parent)  # as for a script, so that the file can import its neighbours
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader  # holds for any path that ends in .py
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _prepend_to_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _failing_line(error: BaseException) -> str:
    """The line of the user's module at which the import failed."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
