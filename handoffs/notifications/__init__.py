"""Telling people elsewhere: rules, the outbox and delivery."""
