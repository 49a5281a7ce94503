"""What people, commands and the clock do to a project."""
