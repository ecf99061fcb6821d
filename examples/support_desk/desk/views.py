"""The staff's pages. A customer is a tenant, a ticket is a session, and each message is a job in it."""

import json
import uuid

from django.contrib.auth.views import LoginView
from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from airwing.client import Conflict, Forbidden, InvalidInput, NotFound, QueueFull

from .models import Ticket

SHOWN = {"text_delta", "reply_restarted", "call_waiting", "call_decided", "job_ended"}


def tickets(request):
    return render(request, "tickets.html", {"tickets": Ticket.objects.select_related("customer")})


def ticket(request, pk):
    ticket = get_object_or_404(Ticket, pk=pk)
    jobs = ticket.customer.client.jobs(session=ticket.session)
    return render(request, "ticket.html", {"ticket": ticket, "jobs": jobs[::-1], "form_key": uuid.uuid4().hex})


@require_POST
def message(request, pk):
    ticket = get_object_or_404(Ticket, pk=pk)
    try:
        ticket.customer.client.submit(
            request.POST.get("text", ""),
            agent="support",
            session=ticket.session,
            knowledge=["terms", "handbook"],  # its own, and the one that all share
            idempotency_key=request.POST.get("form_key"),  # a double click makes one job
        )
    except (InvalidInput, Conflict, Forbidden, QueueFull) as error:
        return refusal(error)
    return redirect("ticket", pk)


def job_of(pk, job_id):
    ticket = get_object_or_404(Ticket, pk=pk)
    try:
        job = ticket.customer.client.job(job_id)
        if job.info().session == ticket.session:
            return job
    except (NotFound, InvalidInput):
        pass
    raise Http404


def stream(request, pk, job_id):
    """Server-sent events. A browser that reconnects says which event it saw last."""
    events = job_of(pk, job_id).events(after=request.headers.get("Last-Event-ID"), deltas=True)
    frames = (f"id: {event.id}\ndata: {json.dumps(event.to_dict())}\n\n" for event in events if event.type in SHOWN)
    return StreamingHttpResponse(frames, content_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@require_POST
def decide(request, pk, job_id):
    job, call_id, by = job_of(pk, job_id), request.POST.get("call_id", ""), request.user.username
    try:
        if "approve" in request.POST:
            job.approve(call_id, by=by)
        else:
            job.deny(call_id, request.POST.get("reason", ""), by=by)
    except (InvalidInput, NotFound, Conflict) as error:
        return refusal(error)
    return HttpResponse(status=204)  # the browser stays on the page, and the stream goes on


def refusal(error):
    status = {Forbidden: 403, Conflict: 409, QueueFull: 429}.get(type(error), 400)
    return HttpResponse(str(error), status=status, content_type="text/plain")


urlpatterns = [
    path("", tickets),
    path("login/", LoginView.as_view(), name="login"),
    path("tickets/<int:pk>/", ticket, name="ticket"),
    path("tickets/<int:pk>/messages/", message, name="message"),
    path("tickets/<int:pk>/jobs/<job_id>/stream/", stream, name="stream"),
    path("tickets/<int:pk>/jobs/<job_id>/decide/", decide, name="decide"),
]
