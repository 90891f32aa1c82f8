"""An Alembic environment whose autogenerate leaves pgqueue's tables alone."""

import sqlalchemy as sa
from alembic import context

url = context.config.get_main_option("sqlalchemy.url")
metadata = sa.MetaData()  # your models' own


def include_name(name, type_, parent_names):
    if type_ == "schema":
        return name != "pgqueue"
    return not (type_ == "table" and name.startswith("pgqueue_"))


def run(**where):
    context.configure(
        target_metadata=metadata, include_schemas=True, include_name=include_name, **where
    )
    with context.begin_transaction():
        context.run_migrations()


if context.is_offline_mode():
    run(url=url, dialect_opts={"paramstyle": "named"})  # or each % in the SQL would be doubled
else:
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        run(connection=connection)
