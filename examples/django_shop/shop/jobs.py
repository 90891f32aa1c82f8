from django.db import connection, transaction
from django.db.models import F

from pgqueue import current_job
from pgqueue.django import mux
from shop.models import Order


@mux.task(queue="mail")
def send_receipt(order_id: int) -> None:
    order = Order.objects.get(id=order_id)
    print(f"Receipt for {order.quantity} to {order.email}")
    with transaction.atomic():  # the count and the job's completion commit together
        Order.objects.filter(id=order_id).update(receipts_sent=F("receipts_sent") + 1)
        current_job().complete_in(connection)
