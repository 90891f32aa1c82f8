"""A test must find the schema that it is lent as a migration would have left it."""

import contextlib

import pytest

from tests.support.databases import PostgresDatabase


@pytest.mark.parametrize(
    ("change", "is_reused"),
    [
        ("DELETE FROM {}.migration", True),
        ("VACUUM {}.job", True),
        ("ANALYZE {}.job", False),
        ("CREATE TABLE {}.orders ()", False),
        ("ALTER TABLE {}.job ALTER kind SET STATISTICS 7", False),
        ("GRANT SELECT ON {}.job TO PUBLIC", False),
        ("DROP SCHEMA {} CASCADE", False),
    ],
)
def test_nothing_is_left_for_the_next_test(postgres_template, change, is_reused):
    with contextlib.closing(PostgresDatabase(postgres_template)) as first:
        id = first.migrated_client().enqueue("job").id
        first.connect(autocommit=True).execute(change.format(first.schema))
    with contextlib.closing(PostgresDatabase(postgres_template)) as second:
        assert second.client().schema_status().current == 0
        client = second.migrated_client()
        assert (second.schema == first.schema) == is_reused
        assert (client.migrate(), client.count(), client.enqueue("job").id) == ([], 0, id)
