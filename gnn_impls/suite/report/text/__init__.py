"""The findings as sentences, tables and pages."""
