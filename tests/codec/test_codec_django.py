import subprocess
import sys

# Django can be set up only once in a process, so this has one of its own.
SCRIPT = """
import django, pytest
from django.conf import settings

settings.configure(INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth"])
django.setup()

from django.contrib.auth.models import User
from django.db.models import IntegerChoices, TextChoices
from django.http import QueryDict
from django.utils.functional import SimpleLazyObject
from django.utils.safestring import mark_safe

from pgqueue import EncodeError, InvalidInput, Request
from pgqueue.codec import codec_for

paid, high = TextChoices("Status", "paid").paid, IntegerChoices("Level", "high").high
request = Request("mail", {paid: [mark_safe("<b>"), high]}, queue=paid, meta={"a": paid})
assert (request.encoded_args, request.meta) == ('{"paid":["<b>",1]}', {"a": "paid"})
assert type(request.queue) is str

for value, advice in [
    (User(pk=1), "pass its key"),
    (SimpleLazyObject(User), "pass its key"),
    (User.objects.all(), "pass the keys"),
    (User.objects, "pass the keys"),
]:
    with pytest.raises(EncodeError, match=f"user.* {advice}"):
        Request("mail", {"user": value})
    with pytest.raises(EncodeError, match=f"user.* {advice}"):
        codec_for(dict[str, list[int]]).encode({"user": value})
with pytest.raises(InvalidInput, match="pass its key"):
    codec_for(User)
with pytest.raises(EncodeError, match="QueryDict"):
    Request("mail", QueryDict("to=a&to=b"))
"""


def test_django_values_are_stored_plain_and_rows_are_refused():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
