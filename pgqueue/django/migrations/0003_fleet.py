from django.db import migrations

from pgqueue.django.operations import MigrateQueue


class Migration(migrations.Migration):
    dependencies = (("pgqueue", "0002_core"),)
    operations = (MigrateQueue(3),)
