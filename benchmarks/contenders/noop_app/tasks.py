import django

from benchmarks.contenders.protocol import Record

if django.VERSION >= (6, 0):
    from django.tasks import task
else:
    from django_tasks import task

record: Record


@task
def noop(number: int) -> None:
    record(number)  # noqa: F821
