"""What the table says: ratios, ties, winners and crossovers."""
