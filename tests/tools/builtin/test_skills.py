"""Agent Skills: reading folders as people save them, and `load_skill`."""

import os
import re
from pathlib import Path

import pytest

from airwing.config.settings import load_settings
from airwing.records import ConfigError
from airwing.testing import ScriptedModel, ToolCall
from airwing.tools import tool
from airwing.tools.builtin import skill_folders
from airwing.tools.builtin.skill_folders import load_skills
from airwing.tools.builtin.skills import LoadSkill
from airwing.workers import Agent
from airwing.workers.registry import load_registry

CLEAN = "---\nname: refunds\ndescription: Handles a café's refunds.\n---\n\n# Refunds\n\n---\nAsk for the receipt.\n"
BODY = "# Refunds\n\n---\nAsk for the receipt."


def write(path, content):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path.parent


def skill(folder, name=None, body="Do it."):
    name = name or Path(folder).name
    return write(f"{folder}/SKILL.md", f"---\nname: {name}\ndescription: About {name}.\n---\n{body}")


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        CLEAN.encode("utf-16-be"),
        "\n\n" + CLEAN.replace("---\nname:", "--- \n# A comment\nName :\t"),
        CLEAN.replace("description: ", "description:"),
        CLEAN.replace("Handles a café's refunds.", '"Handles a café\'s refunds."  # short'),
        CLEAN.replace("Handles a ", ">-\n  Handles a\n  "),
        CLEAN.replace("Handles a ", "\n  Handles a\n\n\t"),
        CLEAN.replace("name:", "argument-hint: [order] [why]\ntools:\n- a: b: c\nmetadata:\n\tname: other\nname:"),
    ],
)
def test_a_skill_as_people_save_it_reads_like_a_clean_one(data):
    [read] = load_skills([write("refunds/SKILL.md", data)])
    assert (read.name, read.description, read.body) == ("refunds", "Handles a café's refunds.", BODY)


@pytest.mark.parametrize("text", ["Use when: it is due", "Fixes bug #12 and more", "yes", "*Bold* `x` \\d", "Ends in:"])
def test_an_unquoted_description_is_taken_as_it_stands(text):
    [read] = load_skills([write("s/skill.md", f"---\nname: 2024\ndescription: {text}\n---")])
    assert (read.name, read.description) == ("2024", text)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "must begin with a line `---`"),
        ("# Refunds", "must begin with a line `---`"),
        ("---\nname: a\ndescription: b\n", "no closing line"),
        ("---\n---\n", "has no `name`"),
        ("---\nname: a\ndescription:\n---\n", "has no `description`"),
        ("---\nname: a\ndescription: [b, c]\n---\n", "`description` must be text"),
        ('\n---\nname: a\ndescription: "b\n---\n', "not YAML, at line 4"),
        ("---\n- a\n---\n", "lines of `field: value`"),
        (f"---\nname: {'a' * 65}\ndescription: b\n---\n", "the limit is 64"),
        (f"---\nname: a\ndescription: {'b' * 5_000}\n---\n", "the limit is 4,096"),
        (f"---\nname: {'[' * 600}\n---\n", "not YAML"),
        (f"---\nname: a\nmore: {'x' * 70_000}\n---\n", "over the limit of 64,000"),
        (bytes(range(256)) * 9, "is binary"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_skill_is_refused_with_its_file_and_the_cause(data, cause):
    folder = write("skills/bad/SKILL.md", data)
    with pytest.raises(ConfigError, match=f"Agent 'a': Bad skill .*skills/bad/SKILL.md: .*{re.escape(cause)}"):
        Agent("a", skills=[folder.parent])


def test_a_folder_is_one_skill_or_holds_many(tmp_path, monkeypatch):
    for folder in ("all/a", "all/a/examples/inner", "all/team/b", "all/.git/c", "all/node_modules/d", "elsewhere/e"):
        skill(folder)
    write("all/manual/SKILL.md", "---\nname: manual\ndescription: x\ndisable-model-invocation: true\n---\n")
    Path("all/linked").symlink_to(tmp_path / "elsewhere/e")
    Path("all/loop").symlink_to(tmp_path / "all")
    assert [each.name for each in load_skills(["all", "all/a", "all/a/SKILL.md"])] == ["a", "e", "b"]
    assert Agent("a", skills="all/a").skills == Agent("a", skills=Path("all/a")).skills == (tmp_path / "all/a",)

    skill("other/x", name="a")
    Path("empty").mkdir()
    causes = {"other": "Two skills are named 'a'", "gone": "gone: No such file", "empty": "no SKILL.md", 3: "a list"}
    for folder, cause in causes.items():
        with pytest.raises(ConfigError, match=cause):
            Agent("a", skills=["all", folder])
    for limit in ("MAX_SKILLS", "MAX_FOLDERS"):
        monkeypatch.setattr(skill_folders, limit, 2)
        with pytest.raises(ConfigError, match="more than 2"):
            load_skills(["all"])


async def test_load_skill_pages_the_instructions_and_files(bench):
    body, table = "Step one.\n" * 2_000 + "End.", "é;1\r\n" * 5_000
    skill("s", body=body)
    write("s/references/rates.csv", table.encode("utf-16"))
    write("s/empty.txt", "")
    tools = bench(LoadSkill("load_skill", load_skills(["s"])), working_tokens=8_000)
    pages = await tools.pages("load_skill", name="s")
    assert len(pages) > 1
    assert (
        "".join(pages) == f"{body}\n\n[This skill's files, for load_skill with path: empty.txt, references/rates.csv]"
    )
    for path in ("references/rates.csv", "./references\\rates.csv"):
        assert "".join(await tools.pages("load_skill", name="s", path=path)) == table.replace("\r", "")
    assert await tools.ok("load_skill", name="s", path="empty.txt") == "The file is empty."
    assert "Unknown skill 'pdf'. Known: s." in await tools.error("load_skill", name="pdf")


async def test_load_skill_reads_only_text_files_inside_the_skills_folder(bench, tmp_path):
    skill("s")
    for path in ("outside.txt", "s2/outside.txt", "s/.env"):
        write(path, "PRIVATE")
    write("s/notes.md", "Notes.")
    write("s/logo.png", bytes(range(256)))
    write("s/large.txt", "x" * (skill_folders.MAX_FILE_BYTES + 1))
    links = {"out": "../outside.txt", "folder": "../s2", "loop": "loop", "inner": "notes.md"}
    for name, target in links.items():
        (tmp_path / "s" / name).symlink_to(target)
    os.mkfifo("s/pipe")
    tools = bench(LoadSkill("load_skill", load_skills(["s"])))
    causes = dict.fromkeys(["../outside.txt", "..\\outside.txt", "/", ".env", "a\0", "x" * 2_000], "Give a path inside")
    causes |= {"out": "leads out", "folder/outside.txt": "leads out", "pipe": "not a regular", "loop": "not a regular"}
    causes |= {"logo.png": "is binary", "large.txt": "over the limit", "none.md": "No such file", "x" * 300: "too long"}
    for path, cause in causes.items():
        error = await tools.error("load_skill", name="s", path=path)
        assert cause in error and "PRIVATE" not in error and str(tmp_path) not in error
        assert error.endswith("with path: inner, large.txt, logo.png, notes.md]")
    assert "Give a path inside" in await tools.error("load_skill", name="s", path=str(tmp_path / "outside.txt"))
    assert await tools.ok("load_skill", name="s", path="inner") == "Notes."

    (tmp_path / "s2/SKILL.md").symlink_to("../s/SKILL.md")
    with pytest.raises(ConfigError, match="leads out"):
        load_skills(["s2"])


def test_a_job_and_its_children_have_the_skills_of_the_agent_and_the_mode(serve, monkeypatch):
    skill("mode/tone")
    skill("mode/refunds", body="The mode's.")
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__SKILLS", "mode")

    def reply(request):
        if len(request.messages) > 1:
            return request.messages[-1].content
        delegates = request.messages[0].content == "Go."
        return ToolCall("delegate", {"task": "Load."}) if delegates else ToolCall("load_skill", {"name": "refunds"})

    model = ScriptedModel(reply)
    client = serve(Agent("a", instructions="Be kind.", model=model, skills=[write("own/SKILL.md", CLEAN)]))
    assert client.submit("Go.", agent="a", mode="navigator").result(60).output == BODY
    for request in model.requests:
        assert request.instructions.startswith("Be kind.\n\nYou have these skills.")
        assert request.instructions.endswith("\n- refunds: Handles a café's refunds.\n- tone: About tone.")


def test_a_masked_skill_is_marked_as_cut_and_can_be_loaded_again(monkeypatch):
    monkeypatch.setenv("AIRWING_MODES__PILOT__WORKING_TOKENS", "3000")
    body, load = "Ask for the receipt. " * 50, ToolCall("load_skill_2", {"name": "s"})
    pages = [ToolCall("load_skill", {"n": n}) for n in range(5)]
    model = ScriptedModel([load, *pages, load, "done"])
    own = tool(lambda n: "It is so. " * 250, name="load_skill")
    Agent("a", model=model, tools=[own], skills=[skill("s", body=body)]).run("Go.", mode="pilot")
    last = model.requests[-1]
    assert (last.messages[2].content, last.messages[-1].content) == ("[Cut to save room.]", body.strip())
    assert "with load_skill_2" in last.instructions and "load them again" in last.instructions


def test_a_modes_bad_skill_stops_a_worker_from_starting(monkeypatch):
    monkeypatch.setenv("AIRWING_MODES__COPILOT__SKILLS", f"{skill('good')}, {write('bad/SKILL.md', 'Hello.')}")
    cause = "AIRWING_MODES__COPILOT__SKILLS: Bad skill .*bad/SKILL.md: It must begin"
    with pytest.raises(ConfigError, match=cause):
        load_registry(load_settings(model="offline"))
    with pytest.raises(ConfigError, match=cause):
        Agent("a", model="offline").run("Go.")


def test_a_list_of_skills_that_crowds_out_the_messages_is_warned_of(caplog):
    for number in range(60):
        write(f"many/s{number}/SKILL.md", f"---\nname: s{number}\ndescription: {'Use it for this. ' * 60}\n---\nGo.")
    for folder in ("many/s0", "many"):
        Agent("crowded", model=ScriptedModel(["Done."]), skills=[folder]).run("Go.", mode="navigator")
    [warning] = caplog.messages
    assert re.search(r"the list of skills take about \d\d,\d+ tokens of a working limit of 24,000", warning)
