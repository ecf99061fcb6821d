"""Ordinary tasks, which the desk's own Celery worker runs."""

from celery import shared_task
from django.core.mail import send_mail

from .models import Refund, Ticket


@shared_task
def send_receipt(refund_id):
    refund = Refund.objects.get(pk=refund_id)
    body = f"We have refunded ${refund.cents / 100:.2f} for {refund.order.item}."
    send_mail("Your refund", body, None, [refund.order.customer.email])


@shared_task
def send_reply(ticket_id, text):
    send_mail(f"Re: ticket {ticket_id}", text, None, [Ticket.objects.get(pk=ticket_id).customer.email])


@shared_task
def alert_staff(ticket_id, why):
    send_mail(f"Ticket {ticket_id} needs you", why, None, ["staff@example.com"])
