"""The runs list, the run page, the packet view and the rooms' forms."""
