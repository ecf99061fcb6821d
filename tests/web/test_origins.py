from support.neighbours import ASSISTANT


def test_origins_keys_and_unread_messages_over_http(web):
    http = web(ASSISTANT)
    url = f"/v1/jobs/{(first := http.submit(delay=600))}"
    for text, key in ("One.", "a"), ("One.", "a"), ("Two.", None):
        http.post(f"{url}/messages", json={"text": text, "idempotency_key": key}).raise_for_status()
    assert http.walk(f"{url}/messages", limit=1) == [{"text": "One."}, {"text": "Two."}]

    http.post(f"{url}/cancel")
    body = {"limits": {"max_steps": 3}, "idempotency_key": "a"}
    retry = http.post(f"{url}/retry", json=body).json()
    assert (retry["origin"], retry["origin_kind"], retry["limits"]["max_steps"]) == (first, "retry", 3)
    assert http.post(f"{url}/retry", json=body | {"limits": {"max_steps": 4}}).status_code == 409
    fork = http.submit(forked_from=first, idempotency_key="b")
    assert http.post("/v1/jobs", json={"prompt": "Go.", "idempotency_key": "b"}).status_code == 409
    derived = http.walk(f"{url}/derived", limit=1)
    assert [(job["id"], job["origin_kind"]) for job in derived] == [(fork, "fork"), (retry["id"], "retry")]
