"""What is kept about every run so that figures and searches need not read the runs.

A run's review brings its rows up to date. Until then readers ignore them, and read the run itself.
"""
