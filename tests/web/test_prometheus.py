"""The files of deploy/prometheus, checked by Prometheus's own promtool and against a real `/metrics`."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from airwing.cli.commands.running import DEFAULT_PORT
from airwing.records import ModelError, ToolCall
from airwing.testing import ScriptedModel
from airwing.workers import Agent
from support.redis_server import need_program, wait_until
from support.webhooks import Receiver

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy/prometheus"
RULES = [rule for group in yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
CASES = yaml.safe_load((FOLDER / "alerts.test.yml").read_text())["tests"]


def promtool(*arguments, stdin=""):
    program = need_program("promtool", str(ROOT / ".venv/bin/promtool"))
    done = subprocess.run([program, *arguments], input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def label_names(text):
    """By metric, the labels of its samples."""
    return {s.name: set(s.labels) for family in text_string_to_metric_families(text) for s in family.samples}


@pytest.fixture
def metrics(web, monkeypatch):
    """The answer of a server that has had a webhook, a tool call, a model's reply and a model's fault."""

    def refuse(request):
        raise ModelError("No such key.", "auth")

    def scrape():
        text = http.get("/metrics").raise_for_status().text
        return text if {"airwing_model_faults_total", "airwing_webhook_failed"} <= label_names(text).keys() else None

    with Receiver() as receiver:
        for name, value in receiver.env().items():
            monkeypatch.setenv(name, value)
        good = Agent("good", model=ScriptedModel([ToolCall("add_todo", {"item": "a"}), "done"]))
        http = web(good, Agent("bad", model=ScriptedModel(refuse)))
        http.output(http.submit(agent="good"))
        http.submit(agent="bad")
        yield wait_until(scrape)


def test_the_scrape_config_loads_with_its_key_and_its_rules(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "prometheus")
    (folder / "airwing.key").write_text("a-key\n")
    assert f"{len(RULES)} rules found" in promtool("check", "config", folder / "prometheus.yml")
    assert f'"127.0.0.1:{DEFAULT_PORT}"' in (folder / "prometheus.yml").read_text()


def test_each_alert_fires_in_one_case_and_stays_silent_in_another():
    promtool("test", "rules", FOLDER / "alerts.test.yml")
    checked = {(check["alertname"], "exp_alerts" in check) for case in CASES for check in case["alert_rule_test"]}
    assert checked == {(rule["alert"], fires) for rule in RULES for fires in (True, False)}


def test_the_server_gives_valid_metrics_with_every_name_and_label_that_the_rules_rely_on(metrics):
    promtool("check", "metrics", stdin=metrics)
    served = label_names(metrics)
    assert {name for rule in RULES for name in re.findall(r"airwing_\w+", rule["expr"])} <= served.keys()
    # The cases prove the rules only if their series have the labels of the real ones.
    series = [each["series"] for case in CASES for each in case["input_series"]]
    for name, labels in (found.groups() for each in series if (found := re.match(r"(airwing_\w+)(.*)", each))):
        assert set(re.findall(r"(\w+)=", labels)) - {"job", "instance"} == served[name], name
