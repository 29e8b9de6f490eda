"""Which equation does a user's own layer compute, and is that a GCN or a GAT?

`calling` finds a way to run the layer, `parameters` gives its parameters their roles, and `fitting`
finds the nearest of the `equations`, right or wrong. That is only a guess. The `examination`
then holds the layer against the suite's own reference on all `trials`, and that alone passes it.
"""

from gnn_impls.suite.own_layer.checking import check
from gnn_impls.suite.own_layer.verdict import Verdict

__all__ = ["Verdict", "check"]
