"""A shop that takes orders over HTTP, and sends each one's receipt from a job.

python manage.py migrate
python manage.py createsuperuser
python manage.py pgqueue work &
gunicorn --preload --workers 2 shop.wsgi &
curl -d email=ada@example.com -d quantity=2 http://127.0.0.1:8000/orders

Sign in at http://127.0.0.1:8000/ to see the dashboard.
"""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
    execute_from_command_line(sys.argv)
