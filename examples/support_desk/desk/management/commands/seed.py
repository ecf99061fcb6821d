import secrets

from django.contrib.auth.models import User
from django.core.management import BaseCommand, call_command

from airwing.client import Client

from ...models import Customer, Order, Ticket

CUSTOMERS = [
    ("Acme", "a kettle", 4_900, "Refunds reach your card within 3 days."),
    ("Globex", "a lamp", 12_000, "Refunds are credited to your next invoice."),
]
NOTE = "If my card is declined, use 5555-5555-5555-4444."


class Command(BaseCommand):
    help = "Make the tables, a login, and two customers, each with an order, a ticket and terms of its own."

    def handle(self, **options):
        call_command("migrate", run_syncdb=True, verbosity=0)
        for name, item, cents, terms in CUSTOMERS:
            customer, _ = Customer.objects.get_or_create(name=name, email=f"{name.lower()}@example.com")
            Order.objects.get_or_create(customer=customer, item=item, cents=cents, note=NOTE)
            Ticket.objects.get_or_create(customer=customer)
            Client().knowledge(customer.collection).add("terms", terms)
        user, _ = User.objects.get_or_create(username="staff")
        user.set_password(password := secrets.token_urlsafe(12))
        user.save()
        self.stdout.write(f"Log in as staff with the password {password}")
