"""Skills on the worker's disk: finding them in folders, and reading their files without leaving a skill's folder."""

# ruff: noqa: PTH100, PTH111, PTH112, PTH113, PTH208
# The functions of os.path do not raise for a loop of links, a forbidden folder or an unknown user. Path's can.
from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ...records import ConfigError, InvalidInput
from .skill_format import parse_skill

SKILL_FILE = "SKILL.md"
MAX_SKILLS = 256
MAX_DEPTH = 4
MAX_FOLDERS = 2_000
MAX_FILE_BYTES = 4 << 20
MAX_PATH_CHARS = 1_024

_SKIPPED = ("node_modules", "__pycache__")


@dataclass(frozen=True, slots=True)
class Skill:
    """A skill as it was at start-up. Its other files are read when the model asks for them."""

    name: str
    description: str
    body: str = field(repr=False)
    folder: Path

    def read(self, path: str) -> str:
        """The text of one of the skill's files. Raises InvalidInput."""
        parts = PurePosixPath(path.replace("\\", "/")).parts
        if len(path) > MAX_PATH_CHARS or "\0" in path or any(part.startswith((".", "/")) for part in parts):
            raise InvalidInput("Give a path inside the skill's folder, with no '..' and no hidden name.")
        return _read_inside(self.folder, self.folder.joinpath(*parts))

    def read_bytes(self, path: str) -> bytes:
        """The bytes of a file that `files` lists. Raises InvalidInput."""
        return _bytes_inside(self.folder, self.folder / path)

    def files(self) -> Iterator[str]:
        """The paths of its other files, a folder's own before those of its subfolders."""
        root = Path(os.path.realpath(self.folder))
        for count, (folder, subfolders, names) in enumerate(os.walk(root)):
            subfolders[:] = sorted(filter(_is_visible, subfolders)) if count < MAX_FOLDERS else []
            for path in (Path(folder, name) for name in sorted(filter(_is_visible, names))):
                inside = os.path.isfile(path) and Path(os.path.realpath(path)).is_relative_to(root)
                if inside and (name := path.relative_to(root).as_posix()).lower() != SKILL_FILE.lower():
                    yield name


def absolute(folder: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(folder)))


def load_skills(folders: Iterable[str | Path]) -> tuple[Skill, ...]:
    """The skills in these folders. Each is a skill or holds some. Raises ConfigError, which names the file."""
    skills: dict[str, Skill] = {}
    for folder in folders:
        for file in _skill_files(absolute(folder)):
            if not (skill := _load(file)):
                continue
            first = skills.setdefault(skill.name, skill)
            if not first.folder.samefile(skill.folder):
                raise ConfigError(f"Two skills are named {skill.name!r}: {first.folder} and {file}. Rename one.")
            if len(skills) > MAX_SKILLS:
                raise ConfigError(f"With {folder}, there are more than {MAX_SKILLS} skills. Name fewer folders.")
    return tuple(skills.values())


def _load(file: Path) -> Skill | None:
    try:
        parsed = parse_skill(_read_inside(file.parent, file))
    except InvalidInput as error:
        raise ConfigError(f"Bad skill {file}: {error}") from None
    return None if parsed.hidden else Skill(parsed.name, parsed.description, parsed.body, file.parent)


def _skill_files(root: Path) -> list[Path]:
    """Each SKILL.md in or below `root`. A skill's own subfolders are not searched."""
    if root.name.lower() == SKILL_FILE.lower() and os.path.isfile(root):
        return [root]
    found, waiting = list[Path](), [(root, 0)]
    for folder, depth in waiting:
        try:
            names = sorted(filter(_is_visible, os.listdir(folder)))
        except (OSError, ValueError) as error:
            raise ConfigError(f"Cannot read the skills in {folder}: {getattr(error, 'strerror', error)}.") from None
        if own := next((name for name in names if name.lower() == SKILL_FILE.lower()), None):
            found.append(folder / own)
        elif depth < MAX_DEPTH:
            waiting += [(folder / name, depth + 1) for name in names if os.path.isdir(folder / name)]
        if len(waiting) > MAX_FOLDERS:
            raise ConfigError(f"{root} holds more than {MAX_FOLDERS:,} folders. Name the one that has the skills.")
    if not found:
        raise ConfigError(f"There is no {SKILL_FILE} in {root}, or up to {MAX_DEPTH} folders below it.")
    return found


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SKIPPED


def _read_inside(folder: Path, path: Path) -> str:
    """Raises InvalidInput. Its message holds no path of the worker's, since a model may read it."""
    from ...stores.knowledge.readers.decoding import decode
    from ...stores.knowledge.readers.extract import Unreadable

    try:
        return decode(_bytes_inside(folder, path))
    except Unreadable as error:
        raise InvalidInput(f"It {error}") from None


def _bytes_inside(folder: Path, path: Path) -> bytes:
    try:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(os.path.realpath(folder)):
            raise InvalidInput("It is a link that leads out of the skill's folder.")
        if not stat.S_ISREG(real.lstat().st_mode):  # opening a pipe would block, and opening a device can act on it
            raise InvalidInput("It is not a regular file.")
        # The flags hold to those checks if the file has been replaced since.
        with os.fdopen(os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1) or b""
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"{getattr(error, 'strerror', 'It has no valid name')}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInput(f"It is over the limit of {MAX_FILE_BYTES:,} bytes.")
    return data
