"""Files that people import: what kind each is, and the items in it."""
