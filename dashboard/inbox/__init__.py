"""The inbox of escalations."""
