from django.core.management import BaseCommand, CommandError

from airwing.client import Client

from ...models import Customer


class Command(BaseCommand):
    help = "Delete a customer's rows, and all that Airwing has of it. If it is cut off, run it again."

    def add_arguments(self, parser):
        parser.add_argument("tenant", help="Such as customer-2.")

    def handle(self, tenant, **options):
        # The rows go first. A message that came after the erasure would make the tenant again, with no caps.
        rows, _ = Customer.objects.filter(tenant=tenant).delete()
        handle = Client().tenant(tenant)
        if not rows and not handle.info().created_at:
            raise CommandError(f"No customer has the tenant {tenant!r}.")
        self.stdout.write(f"Deleted {rows} rows. {handle.erase()}")
