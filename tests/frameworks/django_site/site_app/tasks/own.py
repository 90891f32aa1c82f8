"""Tasks on a Mux of their own, in the place where Celery's users keep theirs."""

from django.contrib.auth.models import Group

from pgqueue import Mux

mux = Mux()


@mux.task
async def count_groups() -> int:
    return await Group.objects.acount()
