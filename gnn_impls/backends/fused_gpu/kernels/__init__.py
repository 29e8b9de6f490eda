"""The Triton kernels. Their last six arguments come from a `Tile`.

Every value has four axes, [edges, rows, heads, channels], of length one where it does not vary.
Sums keep the axis of edges until their loop ends, since it may be spread over several threads.
Every index is 64 bits wide before it is multiplied. No kernel uses atomics, so results repeat.
"""
