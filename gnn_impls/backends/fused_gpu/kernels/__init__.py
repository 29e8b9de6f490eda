"""The Triton kernels. Their last seven arguments come from a `Tile`.

Every value has four axes, [edges, rows, heads, channels], of length one where it does not vary.
Sums keep the axis of edges until their loop ends, since it may be spread over several threads.
Rows that are gathered along edges come padded from CHANNELS to PITCH, so that loads are wide.
They are loaded last, so that the compiler moves the scores between threads and not the rows.
Every index is 64 bits wide before it is multiplied. No kernel uses atomics, so results repeat.
"""
