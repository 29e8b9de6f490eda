"""Stored runs, and the table that is read from them. Nothing here imports torch."""
