from django.db import migrations

from pgqueue.django.operations import MigrateQueue


class Migration(migrations.Migration):
    dependencies = (("pgqueue", "0001_initial"),)
    operations = (MigrateQueue(2),)
