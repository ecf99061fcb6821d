"""What the fork server loads once, so that none of its children has to."""

import gc
from importlib import import_module

from airwing.records import codec, log, transitions
from airwing.tools.groups import group_names, group_tools

MODULES = (
    *("airwing.cli.app", "airwing.workers.celery.app", "airwing.stores.migration.guard", "airwing.testing.client"),
    *("airwing.stores.redis.sessions", "genai_prices.data", "jsonschema", "pytest", "support.forking"),
    *("celery.apps.worker", "celery.worker.consumer", "celery.worker.components", "celery.app.amqp", "celery.app.log"),
    *("celery.app.control", "celery.app.events", "celery.worker.autoscale", "celery.worker.strategy"),
    *("kombu.transport.redis", "mcp.server", "uvicorn"),
    *("airwing.stores.archive.archiver", "sqlalchemy.dialects.postgresql", "psycopg"),
)

for name in MODULES:
    import_module(name)
for kind in (*log.LOGGED, transitions.JobSpec, transitions.JobInput):
    codec._adapter(kind)
for name in group_names():
    group_tools(name)
gc.freeze()  # or a child's first collection would copy every page
