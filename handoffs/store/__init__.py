"""The write path's storage: a project's state in the database, and the writer that commits it."""
