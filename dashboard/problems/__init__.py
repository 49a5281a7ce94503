"""The pages of problems, and of what is usual on a route."""
