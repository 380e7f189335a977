"""The cases of width.py."""
