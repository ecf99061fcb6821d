"""The stores on Postgres or SQLite. Importing a module here needs the extra `sql`."""
