"""The pages of accounts and of a project's settings."""
