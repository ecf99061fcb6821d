"""The API and the job page show a grandchild's pending call with the top job."""

from playwright.sync_api import expect

from support.team import ASKS, LEAD, hand, submit, waiting_below


def test_a_grandchilds_call_is_in_the_top_jobs_answer_and_on_its_page(web, visit):
    http = web(LEAD)
    job = submit(http.client, hand("middle", hand("leaf", ASKS)))
    (call,) = waiting_below(job, 1)
    body = http.get(f"/v1/jobs/{job.id}").json()
    assert (body["pending"], body["children_pending"]) == ([], [call.to_dict()])

    card = visit(http, f"#/jobs/{job.id}").locator("article.pending")
    expect(card).to_have_attribute("data-id", f"{call.job_id} {call.id}")
    expect(card).to_contain_text("leaf wants to call guarded")
    http.post(f"/v1/jobs/{call.job_id}/calls/{call.id}/deny", json={"reason": "Not today."}).raise_for_status()
    expect(card).to_contain_text("Not today.")
