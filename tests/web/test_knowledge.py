"""Metadata, filters, embedding models and citations, over HTTP and in the console."""

import json

import pytest
from playwright.sync_api import expect

from airwing.workers import Agent
from support.agents import FollowsScript, call, script
from support.embedders import OTHER_TOY, TOY, toy  # noqa: F401

ACTOR = Agent("assistant", model=FollowsScript())
DOCS = "/v1/collections/default"
ASK = script(call("search_knowledge", query="refunds"), "Soon [1][2].")
MARKUP = "Refunds take <b id=injected>five</b> days."


def fill(http):
    documents = [{"key": "de", "text": MARKUP, "metadata": {"year": 2024, "acl": ["all"], "live": True}}]
    http.post(f"{DOCS}/documents", json={"documents": documents}).raise_for_status()
    body = {"base64": "UmVmdW5kcyBuZXZlci4=", "metadata": {"year": "2024"}}
    http.put(f"{DOCS}/documents/en.txt", json=body).raise_for_status()
    return http


def test_metadata_is_stored_and_filters_every_listing(web):
    http = fill(web(ACTOR))
    assert http.get(f"{DOCS}/documents/de").json()["metadata"] == {"year": 2024, "acl": ["all"], "live": True}
    for where, keys in [({"year": 2024}, ["de"]), ({"year": "2024"}, ["en.txt"]), ({"live": 1}, [])]:
        params = {"query": "refunds", "where": json.dumps(where)}
        assert http.walk(f"{DOCS}/documents", where=params["where"]) == keys
        for how in ("search", "grep"):
            assert [hit["key"] for hit in http.get(f"{DOCS}/{how}", params=params).json()["items"]] == keys
    for where in ("", "year=2024", "[]", '{"year": {"$gt": 1}}', '{"year": NaN}', "[" * 5_000, ['{"year": 1}', "{}"]):
        assert http.get(f"{DOCS}/search", params={"query": "refunds", "where": where}).status_code == 400


def test_a_bad_value_in_metadata_or_a_filter_is_refused_in_one_sentence(web):
    http = web(ACTOR)
    for fields in ({"acl": None}, {"acl": {"$gt": 1}}, {"acl": ["a", ["b"]]}):
        for response in (
            http.post("/v1/jobs", json={"prompt": "Go.", "knowledge_filter": fields}),
            http.put(f"{DOCS}/documents/a", json={"text": "a", "metadata": fields}),
        ):
            assert response.status_code == 400 and "must be text, a finite number" in response.text


def test_a_job_takes_a_filter_and_gives_its_citations(web):
    http = fill(web(ACTOR))
    job_id = http.submit(ASK, knowledge_filter={"year": 2024})
    citations = [{"number": 1, "collection": "default", "key": "de", "line": 1, "page": None, "text": MARKUP}]
    assert http.get(f"/v1/jobs/{job_id}/result?timeout=60").json()["citations"] == citations
    assert http.events(job_id)[-1]["citations"] == citations
    assert http.get(f"/v1/jobs/{job_id}").json()["knowledge_filter"] == {"year": [2024]}


@pytest.mark.usefixtures("toy")
def test_a_caller_can_name_no_module_and_no_local_model_but_the_servers_own(web, monkeypatch, tmp_path):
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", TOY)
    http = web(ACTOR)
    for model in (OTHER_TOY, "support.embedders.OtherToy", f"local:{tmp_path}", f" LOCAL:{tmp_path}", "x.py:M", ""):
        response = http.patch(DOCS, json={"embedding_model": model, "language": "german"})
        assert response.status_code == 400 and "hosted" in response.text
    assert http.patch(DOCS, json={"embedding_model": None, "language": "klingon"}).status_code == 400
    assert http.patch(DOCS, json={}).status_code == 400 and http.client.collections() == []

    changes = [{"embedding_model": None}, {"embedding_model": TOY}, {"language": "german"}]
    assert [http.patch(DOCS, json=change).json().get("embedding_model") for change in changes] == [None, TOY, TOY]


def test_the_console_filters_documents_and_jobs_and_shows_citations_as_text(web, visit, toy, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", TOY)
    http = fill(web(ACTOR))
    page = visit(http, "#/knowledge")
    page.get_by_label("Filter").fill('{"year": ')
    expect(page.locator(".searching")).to_contain_text("must be a JSON object")
    page.get_by_label("Filter").fill('{"year": 2024}')
    expect(page.locator(".results article")).to_have_text(["de"])
    page.get_by_role("button", name="de", exact=True).click()
    expect(page.locator("dialog dt")).to_have_text(["year", "acl", "live"])
    page.keyboard.press("Escape")

    toy.off()
    page.get_by_label("Search", exact=True).fill("refunds")
    expect(page.locator(".results .warning")).to_have_text(http.client.knowledge().search("refunds").notice)
    page.get_by_role("button", name="Embedding model").click()
    page.get_by_role("textbox", name="Model").fill("")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".results .warning")).to_have_count(0)

    page.get_by_role("button", name="Add documents").click()
    page.get_by_label("Files").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"New."})
    page.get_by_label("Metadata").fill('{"acl": "staff"}')
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_text("Added 1 document to default.")).to_be_visible()
    assert http.client.knowledge().keys({"acl": "staff"}) == ["a.txt"]

    page.get_by_role("link", name="New job").click()
    page.get_by_label("Prompt", exact=True).fill(ASK)
    page.get_by_text("Limits and more").click()
    page.get_by_label("Knowledge filter").fill('{"acl": "all"}')
    page.get_by_role("button", name="Submit job").click()
    page.get_by_role("button", name="[1] de · line 1").click()
    expect(page.locator("dialog")).to_contain_text(MARKUP)
    expect(page.locator(".facts", has_text="Filter")).to_contain_text('{"acl":["all"]}')
    assert page.locator("#injected").count() == 0
