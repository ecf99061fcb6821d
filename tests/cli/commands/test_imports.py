"""`airwing sessions load` and `import`."""

import json
from pathlib import Path

import pytest

MESSAGES = [{"role": "user", "content": "Größe?\u2028Bitte."}, {"role": "assistant", "content": "Groß."}]
LIST = json.dumps(MESSAGES, ensure_ascii=False, indent=1)
LINES = "\r\n\r\n".join(json.dumps(message, ensure_ascii=False) for message in MESSAGES)


@pytest.fixture
def sessions(invoke, redis_server, namespace):
    return lambda *words: invoke("sessions", *words, AIRWING_REDIS_URL=redis_server.url, AIRWING_NAMESPACE=namespace)


@pytest.mark.parametrize(
    "data",
    [
        LIST.encode("utf-8-sig"),
        f'{{"object": "list", "data": {LIST}}}'.encode(),
        LINES.encode("utf-16"),
        f'{{"model": "m", "messages": {LIST}}}'.encode(),
    ],
)
def test_a_history_is_loaded_as_people_save_it_and_its_export_is_imported(sessions, data):
    Path("chat.json").write_bytes(data)
    assert sessions("load", "s", "chat.json").stdout == "s\n"
    Path("s.json").write_text(sessions("export", "s").stdout, "utf-16")
    assert sessions("import", "s.json", "--name", "copy", "--json").data == {"session": "copy"}
    events = sessions("events", "copy", "--json").data
    assert [event["content"] for event in events[:-1]] == [message["content"] for message in MESSAGES]


@pytest.mark.parametrize(
    ("text", "problem"),
    [(LINES + "\n{,", "line 4"), (LIST + LIST, "2 conversations"), ('{"events": []}', "sessions import")],
)
def test_a_file_that_is_not_one_history_is_refused(sessions, text, problem):
    Path("chat.json").write_text(text, "utf-8")
    refused = sessions("load", "s", "chat.json")
    assert refused.exit_code and problem in refused.stderr
