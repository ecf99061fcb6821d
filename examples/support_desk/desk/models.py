from django.db import models

from airwing.client import Client


class Customer(models.Model):
    name = models.CharField(max_length=100)
    email = models.EmailField()
    tenant = models.SlugField(unique=True, help_text="An id and not the name, since workers' logs outlast an erasure.")

    @property
    def client(self):
        """Sees this customer's jobs, sessions and knowledge, and no other's."""
        return Client(tenant=self.tenant)


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    item = models.CharField(max_length=100)
    cents = models.PositiveIntegerField()
    note = models.TextField(blank=True, help_text="What the customer wrote at the checkout.")

    @property
    def refundable_cents(self):
        return self.cents - sum(refund.cents for refund in self.refund_set.all())


class Refund(models.Model):
    order = models.ForeignKey(Order, models.CASCADE)
    cents = models.PositiveIntegerField()
    idempotency_key = models.CharField(max_length=200, unique=True)


class Ticket(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    status = models.CharField(max_length=20, default="new")

    @property
    def session(self):
        return f"ticket-{self.pk}"
