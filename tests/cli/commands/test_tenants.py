"""`airwing tenants`, and the other commands under `--tenant`."""

from pathlib import Path

import pytest
from typer.main import get_command

from airwing.cli.app import app
from support.agents import call, script
from support.stored import everything_in


def test_settings_are_set_shown_and_cleared(airwing):
    assert airwing("tenants", "list").err == "No tenants.\n"
    caps = "--weight 3 --max-running 4 --max-queued 9 --max-cost 2.5 --period day --agent a --agent b --mode Pilot"
    made = airwing("tenants", "set", "acme", *caps.split(), "--shared-knowledge", "handbook")
    assert "no collection 'handbook' yet" in made.err
    for words in ("0 of 4", "0 of 9", "$0 of $2.50 this day", "a, b", "pilot", "handbook"):
        assert words in made.out
    assert airwing("tenants", "show", "acme").out == made.out

    assert (
        "Did you mean 'max-cost'"
        in airwing("tenants", "set", "acme", "--weight", "7", "--clear", "max-cots", code=2).err
    )
    assert "both set and cleared" in airwing("tenants", "set", "acme", "--weight", "7", "--clear", "weight", code=2).err
    assert "max_queued" in airwing("tenants", "set", "acme", "--max-queued", "0", "--clear", "weight", code=2).err
    assert "Give a setting" in airwing("tenants", "set", "acme", code=2).err
    info = airwing.json("tenants", "set", "acme", "--clear", "max-cost", "--clear", "agents", "--max-queued", "1")
    assert [info[name] for name in ("weight", "max_cost", "agents", "max_running", "max_queued")] == [
        3,
        None,
        None,
        4,
        1,
    ]
    assert airwing.json("tenants", "list") == [info]


@pytest.mark.parametrize(
    "command",
    ["tenants show", "tenants erase --yes", "tenants set --clear weight", "tenants keys list", "jobs --tenant"],
)
def test_a_misspelt_tenant_is_named_and_not_made(airwing, fleet, command):
    fleet.client.tenant("acme", weight=2)
    assert "Did you mean 'acme'" in airwing(*command.split(), "acne", code=4).err
    assert "tenant" in airwing(*command.split(), "", code=2).err, "an empty name must not mean the operator"
    assert [tenant.name for tenant in fleet.client.tenants()] == ["acme"]


def test_a_secret_is_printed_once_and_names_stay_text(airwing):
    name = "[bold]a\u202eb"
    made = airwing("tenants", "keys", "create", name, "[red]portal", "--scope", "submit", "--scope", "read")
    secret = made.out.strip()
    assert secret.startswith("awk_") and secret not in made.err and "is new" in made.err
    assert "Did you mean 'decide'" in airwing("tenants", "keys", "create", name, "x", "--scope", "decid", code=2).err
    (key,) = airwing.json("tenants", "keys", "list", name)
    assert (key["tenant"], key["scopes"], key["secret"]) == (name, ["read", "submit"], None) and key["id"] in made.err
    shown = made.err + airwing("tenants", "keys", "list", name).out + airwing("tenants", "list").out
    assert "[red]portal" in shown and "[bold]a\\u202eb" in shown and "\u202e" not in shown

    assert secret not in airwing("tenants", "keys", "revoke", name, secret, code=4).err
    airwing("tenants", "keys", "revoke", name, key["id"])
    assert airwing("tenants", "keys", "list", name).err == "No keys.\n"
    assert airwing.json("tenants", "keys", "create", name, "second")["secret"].startswith("awk_")


def test_every_command_takes_a_tenant_unless_it_is_about_the_fleet():
    def without(command):
        if inner := getattr(command, "commands", None):
            return any(map(without, inner.values()))
        return not any("--tenant" in option.opts for option in command.params)

    fleet_wide = {name for name, command in get_command(app).commands.items() if without(command)}
    assert fleet_wide == {
        "dev",
        "worker",
        "serve",
        "workers",
        "queues",
        "doctor",
        "config",
        "health",
        "migrate",
        "tenants",
        "webhooks",
    }


def test_names_are_the_tenants_own(airwing):
    acme = "--tenant", "acme"
    assert "'acme' is new" in airwing("collections", "add", "terms", "k", "Ours.", *acme).err
    airwing("collections", "add", "terms", "k", "The operator's.")
    airwing("notebooks", "save", "team", "k", "Noted.", *acme)
    airwing("groups", "set", "night", "--max-running", "1", *acme)
    job = airwing("submit", "Hello.", "--session", "s", *acme).out.strip()
    assert "airwing jobs --session s --tenant acme" in airwing("submit", "Again.", "--session", "s", *acme).err

    assert airwing("collections", "get", "terms", "k", *acme).out == "Ours."
    assert airwing("collections", "get", "terms", "k").out == "The operator's."
    assert airwing.json("notebooks", "recall", "team", *acme) and not airwing.json("notebooks", "recall", "team")
    assert airwing.json("groups", "show", "night", *acme)["max_running"] == 1
    airwing("groups", "show", "night", code=4)
    assert [each["id"] for each in airwing.json("sessions", *acme)] == ["s"] and not airwing.json("sessions")
    assert "Put the options after" in airwing("sessions", *acme, "events", "s", code=2).err

    own = airwing("submit", "The operator's.").out.strip()
    airwing("cancel", own, *acme, code=4)
    assert [line.split()[1] for line in airwing("jobs").out.splitlines()] == ["TENANT", "queued", "acme", "acme"]
    assert "TENANT" not in airwing("jobs", "--limit", "1").out
    assert "Tenant     acme" in airwing("show", job).out
    assert [line.endswith("tenant acme") for line in airwing("updates", "c", "--timeout", "0").out.splitlines()] == [
        True,
        True,
        False,
    ]
    assert own not in airwing("updates", "c", "--timeout", "0", *acme).out


def test_refusals_have_exit_codes_of_their_own(airwing, fleet):
    fleet.client.knowledge("handbook").add("k", "Shared.")
    fleet.client.tenant("acme", agents=["actor"], max_running=1, max_queued=2, shared_knowledge=["handbook"])
    acme = "--tenant", "acme"
    assert "agent 'assistant'" in airwing("submit", "Hi.", *acme, code=7).err
    assert "can read it" in airwing("collections", "remove", "handbook", "k", *acme, code=7).err
    airwing("submit", "One.", "-a", "actor", *acme)
    assert "at its max_running" in airwing("submit", "Two.", "-a", "actor", *acme).err
    assert "2 queued jobs" in airwing("submit", "Three.", "-a", "actor", *acme, code=8).err


def test_run_serves_a_tenant_and_the_jobs_id_leads_the_operator_to_its_session(shared, airwing, fleet):
    Path("mail.txt").write_text("Dear all")
    job = shared.json("run", script("Done."), "-a", "actor", "--file", "mail.txt", "--tenant", "acme")
    assert (job["tenant"], job["output"]) == ("acme", "Done.")
    assert airwing("sessions", "download", job["id"], "mail.txt", "-o", "-").out == "Dear all"
    follow_up = shared.json("run", script(call("effect", label="x")), "--session", job["id"])
    assert (follow_up["tenant"], follow_up["agent"], follow_up["output"]) == ("acme", "actor", "did x")
    assert airwing.json("submit", "More.", "--session", job["id"])["tenant"] == "acme"
    assert len(airwing.json("jobs", "--session", job["id"])) == 3

    fleet.client.submit("The operator's own.", session=job["id"])
    assert [each["tenant"] for each in airwing.json("jobs", "--session", job["id"])] == [None]
    assert airwing("usage", "--by", "tenant").out.splitlines()[1].split()[:2] == ["acme", "3"]
    assert airwing("usage", "--by", "tenant", "--csv").out.splitlines()[1].startswith('"acme",3,')


def test_an_erasure_needs_the_name_typed_or_yes(shared, airwing, fleet, redis_server, namespace):
    for name in ("acme", "globex"):
        fleet.client.for_tenant(name).submit("Hello.")
        fleet.client.tenant(name).create_key("portal")
    assert "Add --yes" in airwing("tenants", "erase", "acme", code=2).err

    for typed, code in (("y", 1), ("acme", 0)):
        assert len(fleet.client.jobs()) == 2
        terminal = shared.at_terminal("tenants", "erase", "acme")
        terminal.shows("Type its name")
        terminal.type(f"{typed}\n")
        terminal.shows("nothing was erased" if code else "1, of which 1 had not ended")
        assert terminal.process.wait(60) == code
    assert "acme" not in everything_in(redis_server.redis, namespace)

    report = airwing.json("tenants", "erase", "globex", "--yes")
    assert report.items() >= {"tenant": "globex", "jobs": 1, "cancelled": 1, "sessions": 1, "keys": 1}.items()
