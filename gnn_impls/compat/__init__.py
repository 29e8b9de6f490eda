"""The private names of torch in use, each with a fallback that only costs speed."""
