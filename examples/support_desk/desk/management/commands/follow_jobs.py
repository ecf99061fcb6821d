import re
from contextlib import suppress

from django.core.management import BaseCommand
from django.db import close_old_connections

from airwing.client import Client, NotFound

from ...models import Ticket
from ...tasks import alert_staff, send_reply


class Command(BaseCommand):
    help = "Act on each job that ends or waits. What happens while this is not running is told when it next runs."

    def handle(self, **options):
        client = Client()  # the operator's, whose feed has every tenant's jobs
        for update in client.updates("desk"):
            close_old_connections()
            if ticket := ticket_of(update):
                with suppress(NotFound):  # its session has been deleted since
                    act_on(update, ticket, client.job(update.job_id))
            update.ack()  # last, so that a crash above means a second mail rather than none


def ticket_of(update):
    """A customer with a key can name any session, so the ticket must be that tenant's."""
    named = re.fullmatch(r"ticket-([0-9]{1,18})", update.session)
    ticket = named and Ticket.objects.filter(pk=named[1], customer__tenant=update.tenant).first()
    return ticket and ticket.pk


def act_on(update, ticket, job):
    Ticket.objects.filter(pk=ticket).update(status=update.status)
    if update.status == "succeeded":
        send_reply.delay(ticket, job.result().output)
    elif update.status in ("waiting", "failed"):
        alert_staff.delay(ticket, f"The job's status is {update.status} ({update.reason}).")
