"""The runs list, the run page and the packet view."""
