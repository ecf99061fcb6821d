"""`load_skill`, which a job has only if it has skills."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

from ...records import InvalidInput, ToolError
from ...records.codec import clean_text
from ...records.errors import unknown
from .base import BuiltinTool, in_thread
from .paging import page_of_text
from .skill_folders import SKILL_FILE, Skill

LISTED_FILES = 50


class LoadSkill(BuiltinTool):
    """Reads a skill's instructions, or one of its other files, a page at a time."""

    def __init__(self, name: str, skills: Sequence[Skill]) -> None:
        self.name, self._skills = name, {skill.name: skill for skill in skills}

    @in_thread
    def execute(self, name: str, path: str | None = None, offset: int = 0) -> str:
        """Read a skill's instructions or, with path, one of its other files."""
        if not (skill := self._skills.get(name.strip())):
            raise ToolError(unknown("skill", name[:80], self._skills))
        if not path or path.removeprefix("./") in ("", ".", SKILL_FILE):
            text = "\n\n".join(filter(None, [skill.body or skill.description, self._file_list(skill)]))
            return page_of_text(self.context, text, offset)
        try:
            text = skill.read(path)
        except InvalidInput as error:
            problem = f"Cannot read {path!r:.200}. {error} {self._file_list(skill) or 'This skill has no other files.'}"
            raise ToolError(problem) from None
        return page_of_text(self.context, text, offset) if text else "The file is empty."

    def _file_list(self, skill: Skill) -> str:
        paths = list(islice(skill.files(), LISTED_FILES + 1))
        shown = ", ".join(paths[:LISTED_FILES]) + (", and more" if paths[LISTED_FILES:] else "")
        return clean_text(f"[This skill's files, for {self.name} with path: {shown}]") if paths else ""

    def instructions(self) -> str:
        """Lists the skills. No mask or summary removes the instructions, so a skill can always be loaded again."""
        rule = (
            f"You have these skills. When a task fits one, first read its instructions with {self.name}, and follow "
            "them. If they are later cut or summarised out of this conversation, load them again before you go on."
        )
        return f"{rule}\n{skill_list(self._skills.values())}"


def skill_list(skills: Iterable[Skill]) -> str:
    return "\n".join(f"- {skill.name}: {skill.description}" for skill in skills)
