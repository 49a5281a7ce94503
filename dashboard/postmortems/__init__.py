"""Post-mortems, their reports, and comparing runs."""
