"""Where the work happened, and who was there."""
