"""The demo: a recorded history and a scripted run, both sent through the real write path."""
