"""Running an installation: workers, retention, backups, metrics and the health check."""
