"""Turn a kernel into machine code, and run it on torch's threads.

A kernel is a Python function that is run once, on stand-ins for its arguments. `lowering` follows
its loops and branches, while `values`, `rows` and `functions` write an LLVM instruction for each
operation. `code` has LLVM translate those, and `runtime` calls the result.
"""
