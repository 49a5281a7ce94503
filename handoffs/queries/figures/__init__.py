"""Figures across runs: of each route, and of the handoff layer as a whole."""
