"""The pages of replay, compare and post-mortems."""
