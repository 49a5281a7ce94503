"""Figures across runs, and training data."""
