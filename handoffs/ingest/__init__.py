"""Taking in events, spans and files."""
