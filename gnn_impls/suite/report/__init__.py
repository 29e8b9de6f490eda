"""Stored results as one table, and that table as words, figures and pages."""
