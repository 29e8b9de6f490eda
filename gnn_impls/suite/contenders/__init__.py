"""Everything that can be timed."""
