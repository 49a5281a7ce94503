"""Where things go in the pictures: pure functions from names, sizes and times to coordinates."""
