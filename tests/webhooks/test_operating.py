"""The settings, the commands and `doctor`."""

import pytest

from airwing.cli.checks.webhooks import check_webhooks
from airwing.client import Client, ConfigError
from airwing.config.settings import load_settings
from airwing.workers.celery.app import make_app
from support.redis_server import wait_until
from support.stored import dump
from support.webhooks import new_secret

APP = "AIRWING_WEBHOOKS__APP__"
GOOD = {"URL": "https://user:pa55word@127.0.0.1:8443/t0ken?sig=t0ken", "SECRET": new_secret()}


def configure(monkeypatch, fields):
    for field, value in (GOOD | fields).items():
        if value is not None:
            monkeypatch.setenv(APP + field, value)


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("URL", None, "needs URL and SECRET"),
        ("URL", "127.0.0.1/t0ken", "http:// or https://"),
        ("URL", "https://user:t0/ken@127.0.0.1", "Percent-encode"),
        ("URL", "https://127.0.0.1/t0ken\nb", "no spaces"),
        ("URL", "https://127.0.0.1\\t0ken", "http:// or https://"),
        ("SECRET", None, "needs URL and SECRET"),
        ("SECRET", "", "airwing webhooks secret"),
        ("SECRET", "whsec_t0kent0k", "24 to 64"),
        ("SECRET", f'"whsec_{"t0ke" * 8}"', "no quotes"),
        ("SECRET", f"whsec_{'A' * 44},t0ken is not base64, however long it may be", "base64"),
        ("STATUSES", "failed,suceeded", "Did you mean 'succeeded'"),
        ("TENANT", "", "Leave the variable out"),
        ("TIMEOUT", "nan", "is not valid"),
        ("STATUS", "failed", "Did you mean 'statuses'"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(monkeypatch, field, value, words):
    configure(monkeypatch, {field: value})
    with pytest.raises(ConfigError, match=f"^{APP}{field}.*{words}") as caught:
        load_settings()
    assert "t0" not in str(caught.value)


def test_a_webhook_without_a_name_is_explained(monkeypatch):
    monkeypatch.setenv("AIRWING_WEBHOOKS__URL", GOOD["URL"])
    with pytest.raises(ConfigError, match="Write AIRWING_WEBHOOKS__<NAME>__URL"):
        load_settings()


def test_a_worker_starts_only_on_airwings_own_session_store_or_a_subclass(monkeypatch, redis_server, namespace):
    configure(monkeypatch, {})

    def start(store):
        settings = load_settings(redis_url=redis_server.url, namespace=namespace, model="offline", session_store=store)
        make_app(settings).close()

    start("airwing.stores.InMemorySessionStore")
    with pytest.raises(ConfigError, match=r"AIRWING_WEBHOOKS\) need Airwing's own session store .* not object"):
        start("builtins.object")


def test_config_shows_the_server_and_no_secret(monkeypatch, invoke):
    secret = invoke("webhooks", "secret").stdout.strip()
    configure(monkeypatch, {"SECRET": secret, "STATUSES": "job.Failed, succeeded", "TENANT": "123"})
    shown = invoke("config").stdout
    for line in ("URL=https://***@127.0.0.1:8443/***?***", "SECRET=***", "STATUSES=succeeded,failed", "TENANT=123"):
        assert f"{APP}{line}\n" in shown
    shown += invoke("config", "--json").stdout + repr(load_settings())
    assert [text for text in ("t0ken", "pa55word", secret[6:]) if text in shown] == []


def test_an_operator_without_the_settings_finds_and_resends_what_gave_up(
    worker, receiver, invoke, monkeypatch, redis_server, namespace
):
    receiver.answer = lambda request: 500
    client = worker(receiver.env(give_up_seconds=0))
    monkeypatch.setenv("AIRWING_REDIS_URL", redis_server.url)
    monkeypatch.setenv("AIRWING_NAMESPACE", namespace)

    def diagnosis():
        return [(finding.status, finding.message) for finding in check_webhooks(load_settings())]

    jobs = [client.submit("Later.", delay=600) for _ in range(3)]
    wait_until(lambda: client.webhook("app").info().failed == 3)
    assert all(text in invoke("webhooks", "list").stdout for text in ("app", "failing", receiver.url, "HTTP 500."))
    assert "HTTP 500." in invoke("webhooks", "show", "APP").stdout
    assert diagnosis() == [("warn", f"app is failing, with 0 pending and 3 failed. HTTP 500. Check {receiver.url}.")]
    failed = invoke("webhooks", "failed", "app", "--json").data
    assert {(each["job_id"], each["attempts"]) for each in failed} == {(job.id, 1) for job in jobs}
    assert failed[0]["changed_at"] and failed[0]["id"] in invoke("webhooks", "failed", "app").stdout
    refused = (["resend", "app"], ["resend", "app", "msg_1"], ["show", "other"], ["delete", "app"])
    assert [invoke("webhooks", *arguments).exit_code for arguments in refused] == [2, 4, 4, 5]

    receiver.answer = lambda request: 200
    assert invoke("webhooks", "resend", "app", failed[0]["id"], "--json").data == {"resent": 1}
    wait_until(lambda: "airwing webhooks resend app --all" in diagnosis()[0][1])
    assert invoke("webhooks", "resend", "app", "--all").stdout == "Queued 2 to be sent again.\n"
    wait_until(lambda: diagnosis() == [("ok", "app: 3 delivered, 0 pending.")])
    assert {each.id for each in receiver.accepted()} == {each["id"] for each in failed}
    worker.stop()
    assert invoke("webhooks", "delete", "app").exit_code == 0 and diagnosis() == []


def test_doctor_and_show_tell_of_a_change_that_has_waited_in_the_feed(
    worker, receiver, invoke, monkeypatch, redis_server, namespace
):
    worker(receiver.env())
    worker.stop()
    monkeypatch.setenv("AIRWING_REDIS_URL", redis_server.url)
    monkeypatch.setenv("AIRWING_NAMESPACE", namespace)
    Client().submit("Later.", delay=600)
    assert [finding.status for finding in check_webhooks(load_settings())] == ["ok"]
    redis_server.redis.hincrby(f"{namespace}:v1:webhook:app", "seen", 15 * 60_000)  # as a worker would, by then
    [finding] = check_webhooks(load_settings())
    assert finding.status == "warn" and finding.message.startswith("A change has waited for app since")
    assert "0, waiting since" in invoke("webhooks", "show", "app").stdout


def test_without_a_webhook_nothing_is_stored(worker, redis_server, namespace):
    worker({}).submit('{"steps": ["Done."]}', agent="waiter").result(60)
    assert [key for key in dump(redis_server.redis, namespace) if "webhook" in key or "deliver" in key] == []
