from django.test import TestCase

from pgqueue.django import client, worker
from shop.jobs import send_receipt
from shop.models import Order
from shop.tasks import count_sales


class OrderTests(TestCase):
    def test_an_order_gets_a_receipt(self):
        self.client.post("/orders", {"email": "ada@example.com", "quantity": 2})
        [job] = client.jobs(kind=send_receipt)
        self.assertEqual(job.args, {"order_id": Order.objects.get().id})

        worker().work_inline(raise_errors=True)
        self.assertEqual(Order.objects.get().receipts_sent, 1)

    def test_sales_are_counted(self):
        Order.objects.create(email="ada@example.com", quantity=3)
        result = count_sales.enqueue()

        worker().work_inline(raise_errors=True)
        result.refresh()
        self.assertEqual(result.return_value, {"sold": 3})
