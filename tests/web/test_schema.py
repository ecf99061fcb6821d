"""schemathesis against the OpenAPI document, on a real Redis. FUZZ_EXAMPLES makes the run longer; see also FUZZ_SEED.

The stateful phase passes one response's ids to the next request, by links that schemathesis infers from their names.
"""

import os
import re
import subprocess
import sys

import pytest

from airwing.records import ToolCall
from airwing.testing import ScriptedModel
from airwing.tools import tool
from airwing.workers import Agent
from support.serving import pending, serving
from support.webhooks import Receiver

CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance,status_code_conformance"

# Made-up names would meet little but 404, so the routes are also given names that exist. No request may wait.
CONFIG = """
headers = {{ Authorization = "Bearer the-key" }}
max-stream-events = 1

[generation]
max-examples = {examples}
[phases.stateful]
max-steps = 25
[phases.stateful.generation]
max-examples = {scenarios}
mode = "positive"  # a refused request leads nowhere

[dictionaries.jobs]
values = ["{job}", "{ended}", "{replay}"]
[dictionaries.calls]
values = ["{call}"]
[dictionaries.names]
values = ["known"]
[dictionaries.agents]
values = ["assistant"]
[dictionaries.modes]
values = ["copilot"]
[dictionaries.prompts]
values = ["Go.", "Wait."]
[dictionaries.crons]
values = ["0 0 1 1 *"]

[parameters]
"path.id" = {{ dictionary = "jobs", probability = 0.7 }}
"path.call_id" = {{ dictionary = "calls", probability = 0.7 }}
"path.session" = {{ dictionary = "names", probability = 0.7 }}
"path.collection" = {{ dictionary = "names", probability = 0.7 }}
"path.group" = {{ dictionary = "names", probability = 0.7 }}
"path.tenant" = {{ dictionary = "names", probability = 0.7 }}
"path.path" = {{ dictionary = "names", probability = 0.7 }}
"path.schedule" = {{ dictionary = "names", probability = 0.7 }}
"path.notebook" = {{ dictionary = "names", probability = 0.7 }}
"path.key" = {{ dictionary = "names", probability = 0.7 }}
"path.name" = {{ dictionary = "names", probability = 0.7 }}
"query.consumer" = {{ dictionary = "names", probability = 0.7 }}
"body.consumer" = {{ dictionary = "names", probability = 0.7 }}
"body.cron" = {{ dictionary = "crons", probability = 0.9 }}
"path.agent" = {{ dictionary = "agents", probability = 0.9 }}
"query.mode" = {{ dictionary = "modes", probability = 0.9 }}
"body.agent" = {{ dictionary = "agents", probability = 0.9 }}
"body.mode" = {{ dictionary = "modes", probability = 0.9 }}
"body.prompt" = {{ dictionary = "prompts", probability = 0.7 }}
"body.threadId" = {{ dictionary = "names", probability = 0.5 }}
"query.follow" = false
"query.timeout" = 0
"""


@tool(needs_approval=True)
def guarded() -> str:
    """Waits for a person."""
    return "done"


@pytest.fixture
def webhook(monkeypatch):
    """The endpoint "known", whose deliveries fail at once."""
    with Receiver(lambda request: 400) as receiver:
        for name, value in receiver.env("known", statuses="waiting", give_up_seconds=0).items():
            monkeypatch.setenv(name, value)
        yield


@pytest.mark.usefixtures("webhook")
def test_no_request_gets_a_server_error_or_an_undocumented_answer(host, connection, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("AIRWING_API_KEYS", "the-key")  # or it makes up keys, which are refused once there is a tenant
    model = ScriptedModel(lambda request: ToolCall("guarded") if request.messages[-1].content == "Wait." else "Done.")
    with serving([Agent("assistant", model=model, tools=[guarded])], connection) as client:
        ended = client.submit("Go.", session="known", group="known", files={"known": "text"})
        ended.result()
        job = client.submit("Wait.", session="known")
        client.knowledge("known").add("known", "Some text.")
        client.schedule("known", "Go.", cron="0 0 1 1 *")
        examples = os.environ.get("FUZZ_EXAMPLES")
        sizes = {"examples": examples or 3, "scenarios": examples or 8}
        config = CONFIG.format(job=job.id, ended=ended.id, replay=ended.replay().id, call=pending(job)[0].id, **sizes)
        (tmp_path / "schemathesis.toml").write_text(config)
        phases = "examples,coverage,fuzzing,stateful" if examples else "fuzzing,stateful"
        url = str(host(client).get("/openapi.json").url)  # builds it now: schemathesis waits for only 10 s
        options = ["--checks", CHECKS, "--seed", os.environ.get("FUZZ_SEED", "1"), "--phases", phases]
        command = [sys.executable, "-m", "schemathesis.cli", "run", url, *options]
        run = subprocess.run(command, capture_output=True, text=True)
    print(run.stdout, run.stderr)
    assert run.returncode == 0 and "passed" in run.stdout
    assert re.search(r"API Links: +[1-9]\d+ covered", run.stdout)
    assert not [record for record in caplog.records if record.name == "airwing.web"]
