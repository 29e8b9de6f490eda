"""The loops that are compiled. `jit.lowering` says what they may do, and `jit.runtime.Stage` how
their arguments arrive.

Each serves the rows `begin:end`, which belong to the share of work numbered `chunk`. Those that
walk over edges take a `Schedule`'s `spans` and `neighbours`, and `edge_ids` if they need them.
"""

LOOKAHEAD = 16  # where rows miss the cache, kernels ask for them this many edges ahead
