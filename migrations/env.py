"""Alembic's entry point. The store hands over a connection that already holds its lock."""

from alembic import context

from alertscore.service.store.schema import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
