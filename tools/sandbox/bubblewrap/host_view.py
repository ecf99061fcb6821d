"""What a command sees of the host: the system's programs, and the worker's Python with its packages."""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

_SYSTEM = [
    Path(root, name)
    for root in ("/", "/usr", "/usr/local")
    for name in ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
    if root != "/" or name not in ("libexec", "include", "share")
]
_ETC = ("ld.so.cache", "alternatives", "fonts", "mime.types", "matplotlibrc", "protocols", "services")
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_OWN_BIN = Path("/run/airwing/bin")


@dataclass(frozen=True, slots=True)
class HostView:
    """The read-only part of the sandbox's file system."""

    arguments: tuple[str, ...]
    """For `bwrap`."""
    python: Path
    """The interpreter, in a folder that belongs on PATH."""
    paths: tuple[Path, ...]
    """Where things are mounted."""
    python_path: str
    """The folders of packages that the interpreter would not find by itself, such as the user's own."""


def host_view() -> HostView:
    """Lists what is shown, and never a whole prefix: that may be the project's folder, or a home."""
    real, private = Path(sys.executable).resolve(), _private_folders()
    folder = Path(sys.prefix, "bin") if sys.prefix != sys.base_prefix else _OWN_BIN
    links = {path: path.readlink() for path in _SYSTEM if path.is_symlink()}
    wanted = [*(path for path in _SYSTEM if path not in links), *(Path("/etc", name) for name in _ETC)]
    wanted += [name for path in _python_paths(private) for name in (path, path.resolve())]
    shown = {path for path in (*wanted, real) if path.exists()}
    names = ("python", "python3", f"python{sysconfig.get_python_version()}")
    links |= {folder / name: real for name in names if folder / name not in shown}

    hidden = {
        path / secret.relative_to(source)
        for path, source in ((path, path.resolve()) for path in shown)
        for secret in private
        if secret.is_relative_to(source) and secret != source
    }
    arguments: list[str] = []
    visible: dict[Path, bool] = {}
    for path in sorted({*shown, *links, *hidden}):  # a folder comes before what it holds
        inherited = next((visible[parent] for parent in path.parents if parent in visible), False)
        if path in shown or path in links:
            visible[path] = True
            if not inherited:
                # Named first, since bwrap would make the folders above a file private to the worker's user.
                arguments += ["--dir", str(path.parent)]
                arguments += ["--symlink", str(links[path])] if path in links else ["--ro-bind", str(path)]
                arguments.append(str(path))
        elif inherited:
            visible[path] = False
            arguments += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    for path, is_visible in visible.items():
        if not is_visible and path.is_dir():
            arguments += ["--remount-ro", str(path)]
    extra = [entry for entry in _package_folders() if entry not in site.getsitepackages()]
    return HostView(tuple(arguments), folder / "python", tuple(visible), os.pathsep.join(extra))


def is_installed(package: str) -> bool:
    """Whether a command can import it. The worker may also import from folders that a command does not see."""
    return PathFinder.find_spec(package, _package_folders()) is not None


def _python_paths(private: Iterable[Path]) -> Iterator[Path]:
    """Not a venv's `bin`, since people put secrets in its `activate`."""
    yield from _library_folders()
    if sys.prefix != sys.base_prefix:
        yield Path(sys.prefix, "pyvenv.cfg")
    base = Path(sys.base_prefix)
    if base.resolve() in private:
        yield from base.glob("lib/libpython*.so*")
        return
    yield base / "lib"  # libpython and, under conda, every library that a package links to
    if (base / "conda-meta").is_dir():
        yield from (base / "bin", base / "share")


def _package_folders() -> list[str]:
    return [entry for entry in sys.path if Path(entry).name in _PACKAGE_FOLDERS]


def _library_folders() -> list[Path]:
    standard = sysconfig.get_paths(vars={"base": sys.base_prefix, "platbase": sys.base_exec_prefix})
    packages = [*site.getsitepackages(), *_package_folders()]
    return [Path(folder).absolute() for folder in (standard["stdlib"], standard["platstdlib"], *packages)]


def _private_folders() -> set[Path]:
    """The working folder, the home, wherever the application is imported from, and the `.env` of each."""
    libraries = [folder.resolve() for folder in _library_folders()]
    imported = [Path(entry).resolve() for entry in sys.path]
    own = {folder for folder in imported if not any(map(folder.is_relative_to, libraries))}
    own |= {Path.cwd(), Path(os.path.expanduser("~")).resolve()}  # noqa: PTH111 (Path's raises for an unknown user)
    # `exists` of os.path, since Path's raises for a folder that this user may not enter.
    return {path for folder in own for path in (folder, (folder / ".env").resolve()) if os.path.exists(path)}  # noqa: PTH110
