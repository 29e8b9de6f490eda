"""The Triton kernels. Their last six arguments come from a `Tile`.

Every value has four axes, [edges, rows, heads, channels], of length one where it does not vary.
Every index is 64 bits wide before it is multiplied. No kernel uses atomics, so results repeat.
"""
