"""The archive: idle sessions in a database. Importing a module here needs the extra `sql`.

Redis alone says where a session is. Rows in the database count only while Redis has a marker for them, so a copy that
a crash left behind, or that a restored or deleted session has outdated, is never read.
"""
