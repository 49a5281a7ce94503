"""What events mean. Pure Python: no Django, no database and no clock."""
