"""Have asv time a plan, each cell in a process of its own."""
