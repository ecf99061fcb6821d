"""Loading, importing and forking sessions over HTTP."""

from support.agents import actor, script

HISTORY = {"messages": [{"role": "user", "content": "Hi.", "extra": 1}, {"role": "assistant", "content": "Hello."}]}


def test_a_session_is_loaded_exported_imported_and_forked_once(web):
    http = web(actor)
    assert [http.post("/v1/sessions/a%2Fb/load", json=HISTORY).status_code for _ in range(2)] == [201, 409]
    http.output(http.submit(script("Done."), agent="actor", session="a/b"))
    export = http.get("/v1/sessions/a%2Fb/export").json()
    assert http.post("/v1/sessions/copy/import", json=export).json() == {"id": "copy"}
    assert http.get("/v1/sessions/copy/export").json() == export | {"session": "copy"}

    refused = http.post("/v1/sessions/bad/load", json={"messages": [{"role": "robot"}]})
    assert refused.status_code == 400 and "messages[0]" in refused.text
    assert http.post("/v1/sessions/bad/import", json=HISTORY).status_code == 400
    for endless in (10**400, "inf", "nan"):  # each would be stored as null, and the log could not be read again
        events = [export["events"][0], export["events"][1] | {"seconds": endless}]
        refused = http.post("/v1/sessions/bad/import", json=export | {"events": events})
        assert refused.status_code == 400 and "'seconds'" in refused.text

    bodies = [{"name": "f", "idempotency_key": "k"}] * 2 + [{"name": "f"}]
    assert [http.post("/v1/sessions/copy/fork", json=body).status_code for body in bodies] == [201, 201, 409]
