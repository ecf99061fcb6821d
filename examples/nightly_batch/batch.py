"""Assess every supplier under one dollar cap, and sum the results up. A second run does only what is left."""

import argparse
import random
import sys
from collections import Counter
from datetime import date

from agents import Assessment

from airwing.client import Client, JobCancelled, JobFailed


def reports(count):
    """Made-up data, in place of your own."""
    for number in range(count):
        supplier, late = f"supplier-{number:05}", random.Random(number).randint(0, 10)
        yield supplier, f"Last quarter, {supplier} made 40 deliveries, with {late} late."


def submit_all(client, night, suppliers):
    for supplier in suppliers:
        session = f"{night}/{supplier}"
        match client.jobs(session=session, limit=1):
            case []:
                client.submit(
                    f"Assess {supplier}.",
                    agent="researcher",
                    knowledge="supplier-reports",
                    session=session,
                    group=night,
                    metadata={"supplier": supplier},
                    priority="low",
                    idempotency_key="first",
                )
            case [latest] if latest.status in ("failed", "cancelled"):
                client.job(latest.id).retry()


def collect(group):
    """Each supplier's assessment, or the reason that it has none. A retry ends after the job that it replaces."""
    outcomes = {}
    for job in group.as_completed():
        supplier = job.info().metadata["supplier"]
        try:
            outcomes[supplier] = job.result(output_type=Assessment).output
        except (JobFailed, JobCancelled) as error:
            outcomes[supplier] = error.reason
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=2_000)
    parser.add_argument("--max-cost", type=float, default=5, help="in dollars, for the whole night")
    parser.add_argument("--max-running", type=int, default=32)
    parser.add_argument("--night", default=f"suppliers-{date.today()}")
    options = parser.parse_args()

    client, documents = Client(), dict(reports(options.items))
    client.knowledge("supplier-reports").add_many(documents)
    group = client.group(options.night, max_cost=options.max_cost, max_running=options.max_running)
    submit_all(client, options.night, documents)
    outcomes = collect(group)

    done = [outcome for outcome in outcomes.values() if isinstance(outcome, Assessment)]
    failures = Counter(outcome for outcome in outcomes.values() if isinstance(outcome, str))
    print(f"Assessed {len(done)} of {len(outcomes)} suppliers for ${group.usage().cost or 0:.4f}.")
    print(f"Late deliveries: {sum(each.late_deliveries for each in done)}")
    for risk, count in Counter(each.risk for each in done).most_common():
        print(f"Risk {risk}: {count}")
    for reason, count in failures.most_common():
        print(f"Not assessed ({reason}): {count}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
