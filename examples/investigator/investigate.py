"""Start an investigation of some logs, and follow it. With the same name again, this follows the one under way."""

import argparse
import random
from pathlib import Path

from airwing.client import Client

INCIDENT = {
    "db.log": "WARN pool exhausted: 100 of 100 connections held by report-export",
    "api.log": "ERROR timed out waiting for a database connection",
    "web.log": "ERROR 504 from /checkout",
}


def made_up_log(name, lines):
    chance = random.Random(name)
    log = [f"INFO request {chance.getrandbits(64):016x} took {chance.randint(2, 90)} ms" for _ in range(lines)]
    log[lines // 2 : lines // 2 + 3] = [INCIDENT[name]] * 3
    return "\n".join(log)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path, help="by default, three made-up ones")
    parser.add_argument("--question", default="Why did checkout fail?")
    parser.add_argument("--name", default="checkout-incident")
    parser.add_argument("--lines", type=int, default=200_000, help="of each made-up log")
    options = parser.parse_args()

    files = {"/".join(log.resolve().parts[-2:]): log for log in options.logs}
    job = Client().submit(
        options.question,
        agent="investigator",
        mode="navigator",
        files=files or {name: made_up_log(name, options.lines) for name in INCIDENT},
        idempotency_key=options.name,
    )
    print(f"Steer it with: airwing send {job.id} 'Also look for \"pool exhausted\".'", flush=True)
    for event in job.events():
        match event.type:
            case "model_replied":
                for call in event.calls:
                    print(f"{call.name} {call.arguments}", flush=True)
            case "message_added":
                print(f"Told: {event.content!r}", flush=True)
            case "job_resumed":
                print(f"Resumed on worker {event.worker}", flush=True)
    print(job.result().output)


if __name__ == "__main__":
    main()
