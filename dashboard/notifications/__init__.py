"""The pages on which notifications are set up."""
