"""What the back ends have in common: their protocol, the way to them, and their helpers."""
