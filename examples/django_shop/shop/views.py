from django.db import transaction
from django.forms import modelform_factory
from django.forms.models import model_to_dict
from django.http import JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from shop.jobs import send_receipt
from shop.models import Order

OrderForm = modelform_factory(Order, fields=["email", "quantity"])


class CardDeclined(Exception):
    pass


def charge(order):
    if order.quantity > 10:
        raise CardDeclined


@require_POST
def place_order(request):
    form = OrderForm(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    try:
        with transaction.atomic():
            order = form.save()
            send_receipt.enqueue(order.id)
            charge(order)  # if this fails, there is neither an order nor a job
    except CardDeclined:
        return JsonResponse({"error": "card declined"}, status=402)
    return JsonResponse({"id": order.id}, status=201)


def show_order(request, id):
    order = get_object_or_404(Order, id=id)
    return JsonResponse(model_to_dict(order, fields=["quantity", "receipts_sent"]))
