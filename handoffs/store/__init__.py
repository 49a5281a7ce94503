"""The write path's storage: the books in a database, and the writer that commits them."""
