"""The benchmarks' Airwing side still runs, and their model server holds every system to the same work."""

import json
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.postgres import postgres_folder
from support.redis_server import redis_program

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def benchmark_rows(tmp_path):
    redis_program()

    def run(script, *arguments):
        done = subprocess.run([sys.executable, BENCHMARKS / script, *arguments], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return [line.strip("| ").split(" | ") for line in done.stdout.decode().splitlines() if line.startswith("|")]

    return run


def test_the_comparison_gives_a_table_for_each_row_and_a_chart(benchmark_rows, tmp_path):
    rows = ("--rows", "short", "streamed", "--seconds", "0", "--rounds", "1")
    table = benchmark_rows("compare.py", "--systems", "airwing", *rows, "--chart", "chart.svg")
    assert [row[0] for row in table] == ["system", "---", "Airwing, fsync always"] * 2
    assert "Airwing, fsync always" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()


def test_the_overhead_benchmark_finds_every_feature_at_work(benchmark_rows):
    postgres_folder()
    row = benchmark_rows("overhead.py", "--cases", "all", "--steps", "10", "--seconds", "0", "--rounds", "1")[-1]
    assert row[0] == "all four: archiving, every status" and float(row[2]) > 0


def test_the_listing_benchmark_reaches_the_store(benchmark_rows):
    assert benchmark_rows("listing.py", "--few", "5", "--many", "10")[-1][0] == "a sweep"


def test_the_sleepers_benchmark_parks_jobs_and_sees_no_sleep_end_early(benchmark_rows):
    rows = benchmark_rows("sleepers.py", "--jobs", "5", "--seconds", "0.1", "--wakes", "2", "--spread", "0.05")
    assert rows[0][-1] == "5 asleep" and rows[-1][0] == "least" and "-" not in "".join(rows[-1][1:])


def test_the_tenants_benchmark_floods_a_worker_and_weighs_two_tenants(benchmark_rows):
    rows = benchmark_rows(
        "tenants.py", "--flood", "900", "--others", "2", "--seconds", "0.2", "--shares", "60", "--tenants", "2"
    )
    assert len(rows) == 11 and all(float(row[1].replace(",", "")) > 0 for row in rows[4:])


def test_the_long_sessions_benchmark_grows_a_session_and_takes_turns(benchmark_rows):
    few = ("--results", "20", "--turns", "1", "--cold", "1")
    row = benchmark_rows("long_sessions.py", "--cases", "navigator:small", *few)[-1]
    assert row[:4] == ["navigator", "small", "20", "27"] and all(float(millis) > 0 for millis in row[4:])


def test_the_archive_benchmark_moves_lists_and_follows_up(benchmark_rows):
    postgres_folder()
    few = ("--moved", "5", "--large", "3", "--listed", "300", "--steps", "2", "--repeats", "1")
    rows = {row[0]: row[1:] for row in benchmark_rows("archive.py", *few)}
    assert [rows[name][0] for name in ("no filter", "agent: once common", 'title: "東京"')] == ["300", "29", "1"]
    assert float(rows["archived"][0].replace(",", "")) > 0 and "jobs archived a second" in rows


def test_the_neighbours_benchmark_measures_a_case(benchmark_rows):
    rows = benchmark_rows("neighbours.py", "--only", "stray_exits", "--seconds", "0.2")
    assert rows[-1][-1] == "20 succeeded, 20 failed (config_error); calls: 20 error"


def test_the_recall_benchmark_counts_what_is_found_and_what_is_missed(benchmark_rows, tmp_path):
    turns = {"a": "I am allergic to peanuts.", "b": "Noted.", "c": "My sister lives in Oslo."}
    conversation = {
        "turns": turns,
        "notes": [["The user is allergic to peanuts.", ["a"]]],
        "questions": [["What am I allergic to?", ["a"]], ["Which town?", ["c"]]],
    }
    (tmp_path / "talk.json").write_text(json.dumps(conversation))
    assert benchmark_rows("recall.py", tmp_path)[-1][:3] == ["Airwing, by words", "0.500 of 2", "1.000 of 1"]


def test_the_ranking_benchmark_scores_a_hit_and_a_miss(benchmark_rows, tmp_path):
    corpus = [{"_id": f"d{number}", "text": f"Part p{number}x is in stock."} for number in range(12)]
    queries = [{"_id": "hit", "text": "p3x"}, {"_id": "miss", "text": "zebra"}]
    for name, rows in (("corpus", corpus), ("queries", queries)):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "qrels.tsv").write_text("query\tdocument\tgrade\nhit\td3\t1\nmiss\td5\t1\n")
    assert benchmark_rows("knowledge_ranking.py", tmp_path)[-1][1:4] == ["12", "2", "0.500"]


def test_the_model_server_refuses_a_shortened_history_and_further_tools(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from harness.servers import ModelServer
    from harness.workload import RESULT_CHARS, Task

    def status(result, tools):
        messages = [{"content": Task(3).prompt}, {"tool_call_id": "call_step1x", "content": result}]
        body = json.dumps({"messages": messages, "tools": [{"parameters": {}}] * tools}).encode()
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body) as response:
                return response.status
        except urllib.error.HTTPError as error:
            return error.code

    with ModelServer() as server:
        url = f"{server.variables['OPENAI_BASE_URL']}/chat/completions"
        whole = "x" * RESULT_CHARS
        assert [status(whole, 1), status("[masked]", 1), status(whole, 2)] == [200, 400, 400]
