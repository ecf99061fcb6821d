import secrets

from django.contrib.auth.models import User
from django.core.management import BaseCommand, call_command

from airwing.client import Client

from ...models import Customer, Order, Ticket

ALLOWED = {"agents": ["support"], "modes": ["copilot"], "shared_knowledge": ["handbook"]}
PLANS = {
    "pro": {"weight": 3, "max_running": 8, "max_queued": 100, "max_cost": 50},
    "basic": {"weight": 1, "max_running": 2, "max_queued": 3, "max_cost": 5},
}
CUSTOMERS = [
    ("Acme", "pro", "a kettle", 4_900, "Refunds reach your card within 3 days."),
    ("Globex", "basic", "a lamp", 12_000, "Refunds are credited to your next invoice."),
]
NOTE = "If my card is declined, use 5555-5555-5555-4444."


class Command(BaseCommand):
    help = "Make the tables, a login, the handbook, and two customers, each with caps, terms, a key and a ticket."

    def handle(self, **options):
        call_command("migrate", run_syncdb=True, verbosity=0)
        operator = Client()
        operator.knowledge("handbook").add("hours", "The desk is open from 9 to 5 on weekdays.")
        for number, (name, plan, item, cents, terms) in enumerate(CUSTOMERS, 1):
            email = f"{name.lower()}@example.com"
            customer, _ = Customer.objects.get_or_create(name=name, email=email, tenant=f"customer-{number}")
            Order.objects.get_or_create(customer=customer, item=item, cents=cents, note=NOTE)
            Ticket.objects.get_or_create(customer=customer)

            tenant = operator.tenant(customer.tenant, **ALLOWED, **PLANS[plan])
            customer.client.knowledge("terms").add("refunds", terms)
            if not tenant.keys():
                # Without `decide` it cannot approve its own refund, and without `manage` it cannot rewrite its terms.
                key = tenant.create_key("portal", scopes=["read", "submit"])
                self.stdout.write(f"The API key of {name} is {key.secret}")
        user, _ = User.objects.get_or_create(username="staff")
        user.set_password(password := secrets.token_urlsafe(12))
        user.save()
        self.stdout.write(f"Log in as staff with the password {password}")
