"""People: signing in, and their roles in projects."""
