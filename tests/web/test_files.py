"""Uploads and downloads, over HTTP and in the console."""

from base64 import b64encode
from urllib.parse import quote

from playwright.sync_api import expect

from support.agents import actor, script
from support.sample_files import image, workbook

DONE = script("Done.")
PAGE = b"<html><p>Hi</p><script>window.ran = 1</script></html>"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg" onload="window.ran = 1"/>'
FILES = {"photo.png": image(), "in/bücher.xlsx": workbook(), "page.html": PAGE, "logo.svg": SVG, "fake.png": SVG}


def content(http, session, path, **params):
    return http.get(f"/v1/sessions/{session}/files/{quote(path, safe='')}/content", params=params)


def test_a_multipart_form_and_json_give_the_same_job_and_the_same_bytes(web):
    http = web(actor)
    fields = {"prompt": DONE, "agent": "actor", "knowledge": ["a", "b"], "idempotency_key": "k"}
    form = fields | {"metadata": '{"user": 42}', "limits": '{"max_steps": 3}', "delay": "0", "group": ""}
    response = http.post("/v1/jobs", data=form, files=[("files", item) for item in FILES.items()])
    assert response.status_code == 201, response.text
    job = response.json()["id"]
    encoded = {path: {"base64": b64encode(data).decode()} for path, data in FILES.items()}
    assert http.submit(**fields, metadata={"user": 42}, limits={"max_steps": 3}, files=encoded) == job
    http.output(job)
    assert {path: content(http, job, path).content for path in FILES} == FILES
    assert "kettle" in http.get(f"/v1/sessions/{job}/files/in%2Fb%C3%BCcher.xlsx").json()["text"]
    assert [content(http, job, "photo.png", version=n).status_code for n in (1, 2)] == [200, 404]
    assert set(http.get("/openapi.json").json()["paths"]["/v1/jobs"]["post"]["requestBody"]["content"]) == {
        *("application/json", "multipart/form-data")
    }


def test_a_form_names_its_files_encoding(web):
    http, form = web(actor), {"prompt": DONE, "agent": "actor", "encoding": "cp1252"}
    http.output(job := http.post("/v1/jobs", data=form, files=[("files", ("a.txt", b"\xa35"))]).json()["id"])
    assert http.get(f"/v1/sessions/{job}/files/a.txt").json()["text"] == "£5"


def test_a_download_is_an_attachment_that_no_browser_runs_whatever_its_name(web):
    http = web(actor)
    odd = 'a/";\u202fx=\u202egnp.é%.js'
    job = http.client.submit(DONE, agent="actor", files=FILES | {odd: "alert(1)"})
    job.result(60)
    headers = {path: content(http, job.id, path).headers for path in [*FILES, odd]}
    for each in headers.values():
        assert each["x-content-type-options"] == "nosniff" and each["content-disposition"].startswith("attachment;")
    assert headers["photo.png"]["content-type"] == "image/png"
    assert {headers[path]["content-type"] for path in ("page.html", "logo.svg", odd)} == {"application/octet-stream"}
    assert headers[odd]["content-disposition"] == (
        "attachment; filename=\"__ x_gnp.__.js\"; filename*=UTF-8''%22%3B%20x%3Dgnp.%C3%A9%25.js"
    )


def test_a_bad_form_is_refused_with_its_cause(web, monkeypatch):
    http, one = web(actor), [("files", ("a.txt", b"x"))]
    cases = [
        ({}, one, "prompt: Field required"),
        ({"prompt": "Go.", "agnet": "a"}, one, "agnet: there is no such field"),
        ({"prompt": ["Go.", "Stop."]}, one, "given twice"),
        ({"prompt": "Go.", "metadata": "{"}, one, "must be JSON"),
        ({"prompt": "Go.", "files": "a.txt"}, one, "files=@PATH"),
        ({"prompt": "Go."}, [("upload", ("a.txt", b"x"))], "Name each file's part `files`"),
        ({"prompt": "Go."}, one * 2, "Two of the files"),
        ({"prompt": "Go."}, [("files", ("../a.txt", b"x"))], "no '..'"),
        ({"prompt": "Go."}, [("files", (f"{n}", b"")) for n in range(1_001)], "1000"),
    ]
    for fields, files, cause in cases:
        response = http.post("/v1/jobs", data=fields, files=files)
        assert response.status_code == 400 and cause in response.json()["error"]["message"], response.text

    whole = http.build_request("POST", "/v1/jobs", data={"prompt": "Go."}, files=[("files", ("a", b"x" * 999))])
    kind = {"Content-Type": whole.headers["content-type"]}
    for body, headers in [(b"junk", kind), (whole.read()[:-200], kind), (b"", {"Content-Type": "multipart/form-data"})]:
        assert "multipart form cannot be read" in http.post("/v1/jobs", content=body, headers=headers).text
    assert http.post("/v1/jobs", content=whole.read(), headers=kind | {"Origin": "http://a.example"}).status_code == 403
    monkeypatch.setattr("airwing.web.gate.MAX_BODY_BYTES", 500)
    assert http.post("/v1/jobs", content=iter([whole.read()]), headers=kind).status_code == 413
    assert http.client.jobs() == []


def test_the_console_takes_any_file_shows_a_picture_and_hands_back_the_original(web, visit):
    page, files = visit(web(actor)), {path.rpartition("/")[2]: data for path, data in FILES.items()}
    page.get_by_role("link", name="Submit your first job").click()
    page.get_by_label("Prompt", exact=True).fill(DONE)
    page.get_by_role("combobox", name="Agent").fill("actor")
    page.get_by_label("Files").set_input_files([{"name": n, "mimeType": "", "buffer": d} for n, d in files.items()])
    page.get_by_role("button", name="Submit job").click()
    texts = {"bücher.xlsx": "kettle", "page.html": "Hi", "logo.svg": "onload", "fake.png": "onload"}
    for name, data in files.items():
        page.locator("aside").get_by_role("button", name=name, exact=True).click()
        if name in texts:
            expect(page.locator("dialog pre")).to_contain_text(texts[name])
        else:
            expect(page.get_by_role("img", name=name)).to_have_attribute("width", "64")
        with page.expect_download() as saved:
            page.get_by_role("button", name="Download").click()
        assert saved.value.path().read_bytes() == data
        page.get_by_role("button", name="Close").click()
    assert page.evaluate("() => window.ran") is None
