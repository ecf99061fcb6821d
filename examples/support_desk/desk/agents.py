"""The agent and its tools. Workers load this module: AIRWING_AGENTS=desk.agents."""

import os
from contextlib import contextmanager

from django.db import close_old_connections, transaction

from airwing.tools import ToolContext, ToolError, tool
from airwing.workers import Agent

from .demo_model import DemoModel
from .guardrails import redact_cards
from .models import Order, Refund
from .tasks import send_receipt


def order_of(ctx, order_id):
    """The customer is the job's tenant, which neither the model nor the holder of a key can choose."""
    order = Order.objects.select_for_update().filter(pk=order_id, customer__tenant=ctx.tenant).first()
    if not order:
        raise ToolError(f"This customer has no order {order_id}.")
    return order


@tool(idempotent=True)
@transaction.atomic
def find_order(ctx: ToolContext, order_id: int) -> dict:
    """Look up one of the customer's orders."""
    order = order_of(ctx, order_id)
    return {"order_id": order.pk, "item": order.item, "note": order.note, "refundable_cents": order.refundable_cents}


@tool(needs_approval=True, idempotent=True)
@transaction.atomic
def refund(ctx: ToolContext, order_id: int, cents: int) -> str:
    """Refund all or part of an order. A member of staff approves it first."""
    order = order_of(ctx, order_id)
    # The key is the same when a call is run again after a crash, which is what makes this tool idempotent.
    if not Refund.objects.filter(idempotency_key=ctx.idempotency_key).exists():
        if not 0 < cents <= order.refundable_cents:
            raise ToolError(f"Up to {order.refundable_cents} cents of this order can be refunded.")
        made = Refund.objects.create(order=order, cents=cents, idempotency_key=ctx.idempotency_key)
        transaction.on_commit(lambda: send_receipt.delay(made.pk))
    return f"Refunded ${cents / 100:.2f}."


@contextmanager
def like_a_request():
    """Django tidies a thread's connections before and after each request. A tool's thread needs the same."""
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()


support = Agent(
    "support",
    instructions="You answer a shop's customers. Search their terms and the handbook, and look an order up first.",
    model=None if os.environ.get("AIRWING_MODEL") not in (None, "", "offline") else DemoModel(),
    tools=[find_order, refund],
    tool_groups=["knowledge"],
    hooks=[redact_cards],
    around_tool=like_a_request,
    approval_seconds=3 * 86_400,
)
