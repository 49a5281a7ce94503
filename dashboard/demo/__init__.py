"""The demo: a scripted run, played through the real write path."""
