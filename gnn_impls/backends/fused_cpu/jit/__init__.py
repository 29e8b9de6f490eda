"""Turn a kernel into machine code, and run it on torch's threads."""
