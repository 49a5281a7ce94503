"""Approval rules, deciding under them, and the signed proof of an approval."""
