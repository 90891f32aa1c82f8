"""The shop uses PostgreSQL if PGDATABASE is set, and otherwise shop.sqlite3 in this folder."""

import os
import secrets

import django

SECRET_KEY = os.environ.get("SHOP_SECRET_KEY") or secrets.token_hex()
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "shop.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "pgqueue.django",
    "shop",
]
TASKS = {"default": {"BACKEND": "pgqueue.django.Backend"}}
if django.VERSION < (6, 0):
    INSTALLED_APPS.append("django_tasks")

if name := os.environ.get("PGDATABASE"):  # libpq reads PGHOST, PGUSER and the rest
    DATABASES = {
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": name, "CONN_MAX_AGE": 60}
    }
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": "shop.sqlite3",
            "OPTIONS": {"transaction_mode": "IMMEDIATE"},
        }
    }
