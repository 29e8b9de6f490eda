"""What a bare `asv run` discovers from a checkout."""
