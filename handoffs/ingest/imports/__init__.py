"""Importing a file, in any format that Transom reads."""

from handoffs.ingest.imports.importing import Imported, import_file

__all__ = ["Imported", "import_file"]
