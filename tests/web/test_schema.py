"""schemathesis against the OpenAPI document, on a real Redis. FUZZ_EXAMPLES makes the run longer."""

import os
import subprocess
import sys

from airwing.records import ToolCall
from airwing.testing import ScriptedModel
from airwing.tools import tool
from airwing.workers import Agent
from support.serving import pending, serving

CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance,status_code_conformance"

# Made-up names would meet little but 404, so the routes are also given names that exist. No request may wait.
CONFIG = """
headers = {{ Authorization = "Bearer the-key" }}

[dictionaries.jobs]
values = ["{job}", "{ended}"]
[dictionaries.calls]
values = ["{call}"]
[dictionaries.names]
values = ["known"]

[parameters]
"path.id" = {{ dictionary = "jobs", probability = 0.7 }}
"path.call_id" = {{ dictionary = "calls", probability = 0.7 }}
"path.session" = {{ dictionary = "names", probability = 0.7 }}
"path.collection" = {{ dictionary = "names", probability = 0.7 }}
"path.group" = {{ dictionary = "names", probability = 0.7 }}
"path.tenant" = {{ dictionary = "names", probability = 0.7 }}
"path.path" = {{ dictionary = "names", probability = 0.7 }}
"query.follow" = false
"query.timeout" = 0
"""


@tool(needs_approval=True)
def guarded() -> str:
    """Waits for a person."""
    return "done"


def test_no_request_gets_a_server_error_or_an_undocumented_answer(host, connection, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("AIRWING_API_KEYS", "the-key")  # or it makes up keys, which are refused once there is a tenant
    model = ScriptedModel(lambda request: ToolCall("guarded") if request.messages[-1].content == "Wait." else "Done.")
    with serving([Agent("assistant", model=model, tools=[guarded])], connection) as client:
        ended = client.submit("Go.", session="known", group="known", files={"known": "text"})
        ended.result()
        job = client.submit("Wait.", session="known")
        client.knowledge("known").add("known", "Some text.")
        config = CONFIG.format(job=job.id, ended=ended.id, call=pending(job)[0].id)
        (tmp_path / "schemathesis.toml").write_text(config)
        examples = os.environ.get("FUZZ_EXAMPLES")
        options = [
            "--phases",
            "examples,coverage,fuzzing" if examples else "fuzzing",
            "--max-examples",
            examples or "5",
        ]
        url = str(host(client).get("/openapi.json").url)  # builds it now: schemathesis waits for only 10 s
        run = subprocess.run(
            [sys.executable, "-m", "schemathesis.cli", "run", url, "--checks", CHECKS, "--seed", "1", *options],
            capture_output=True,
            text=True,
        )
    print(run.stdout, run.stderr)
    assert run.returncode == 0 and "passed" in run.stdout
    assert not [record for record in caplog.records if record.name == "airwing.web"]
