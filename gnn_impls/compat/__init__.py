"""The private names of torch and Numba in use, each with a fallback that only costs speed."""
