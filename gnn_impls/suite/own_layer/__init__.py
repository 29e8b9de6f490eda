"""Which equation does a user's own layer compute, and is that a GCN, a GAT or a GATv2?

`checking` finds a way of `calling` the layer, `parameters` gives its parameters their roles, and
`fitting` finds the nearest of the `equations`, with or without `mistakes`. That is only a
`reading`. The `examination` holds the layer against the suite's own reference on all `trials`,
and that alone passes it.
"""

from gnn_impls.suite.own_layer.checking import check
from gnn_impls.suite.own_layer.verdict import Verdict

__all__ = ["Verdict", "check"]
