from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from pgqueue.django import dashboard
from shop import views

urlpatterns = [
    path("", LoginView.as_view(next_page="pgqueue-dashboard")),
    path("sign-out", LogoutView.as_view(next_page="/")),
    path("orders", views.place_order),
    path("orders/<int:id>", views.show_order),
    path("jobs/", dashboard()),
]
