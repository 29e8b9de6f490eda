"""A GCN and a GAT, each in dense and in edge-list code. A `flaw` is the same mistake in both."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.utils import scatter, softmax

POWERS = {
    "unnormalised": (0, 0),
    "no root": (-1, -1),
    "positive": (0.5, 0.5),
    "target side": (-0.5, 0),
    "source side": (0, -0.5),
    "source degree": (0, -1),
}


def with_loops(edge_index, nodes, times=1):
    return torch.cat([edge_index, torch.arange(nodes).repeat(2, times)], dim=1)


class MatrixGCN(nn.Module):
    def __init__(self, flaw=""):
        super().__init__()
        self.lin, self.flaw = nn.Linear(5, 3, bias=False), flaw
        self.bias = nn.Parameter(torch.zeros(3))

    def forward(self, x, graph):
        h = self.lin(F.dropout(x, 0.5, self.training or self.flaw == "dropout"))
        return (h if self.flaw == "no graph" else self.mix(h, graph, self.flaw)) + self.bias

    def mix(self, h, adj, flaw):
        eye = torch.eye(len(h))
        looped = adj + eye * (2 if flaw == "two loops" else 1)
        counted = adj if flaw in ("uncounted", "late loops") else looped
        degree = counted.sum(0 if flaw == "other axis" else 1)
        left, right = (degree**power for power in POWERS.get(flaw, (-0.5, -0.5)))
        norm = left[:, None] * (adj if flaw == "late loops" else looped) * right
        norm = norm + eye if flaw == "late loops" else norm
        messages = norm[..., None] * (h[:, None] if flaw == "x_i" else h)
        return messages.mean(1) if flaw == "mean" else messages.sum(1)


class ListGCN(MatrixGCN):
    def mix(self, h, edge_index, flaw):
        looped = with_loops(edge_index, len(h), 2 if flaw == "two loops" else 1)
        counted = edge_index if flaw in ("uncounted", "late loops") else looped
        degree = counted[0 if flaw == "other axis" else 1].bincount(minlength=len(h)).to(h)
        left, right = (degree**power for power in POWERS.get(flaw, (-0.5, -0.5)))
        j, i = edge_index if flaw == "late loops" else looped
        messages = (left[i] * right[j])[:, None] * h[i if flaw == "x_i" else j]
        out = scatter(messages, i, 0, len(h), "mean" if flaw == "mean" else "sum")
        return out + h if flaw == "late loops" else out


class MatrixGAT(nn.Module):
    """It averages two heads. With `v2` it is a GATv2."""

    def __init__(self, flaw="", v2=False):
        super().__init__()
        self.lin, self.flaw = nn.Linear(5, 6, bias=False), flaw
        self.vector = nn.Parameter(torch.randn(2, 3))
        self.own = nn.Linear(5, 6, bias=False) if v2 else nn.Parameter(torch.randn(2, 3))

    def forward(self, x, graph):
        h = self.lin(x).view(len(x), 2, 3)
        out = h if self.flaw == "no graph" else self.mix(x, h, graph, self.flaw)
        return out.sum(1) if self.flaw == "summed heads" else out.mean(1)

    def scores(self, x, h, i, j):
        def dot(rows, vector):
            return rows * vector if self.flaw == "unsummed" else (rows * vector).sum(-1, True)

        slope = 1.0 if self.flaw == "linear" else 0.2
        if isinstance(self.own, nn.Linear):
            pairs = self.own(x).view_as(h)[i] + h[j]
            e = dot(pairs if slope == 1 else F.leaky_relu(pairs, slope), self.vector)
        else:
            pairs = dot(h, self.own)[i] + dot(h, self.vector)[j]
            e = pairs if slope == 1 else F.leaky_relu(pairs, slope)
        return self.drop(-e if self.flaw == "minus" else e, "early dropout")

    def drop(self, values, flaw="dropout"):
        return (
            F.dropout(values, 0.5, self.training or flaw == "dropout")
            if self.flaw == flaw
            else values
        )

    def mix(self, x, h, adj, flaw):
        nodes = torch.arange(len(x))
        e = self.scores(x, h, nodes[:, None], nodes[None])
        edge = (adj + torch.eye(len(x)) > 0)[..., None, None]
        masked = e.masked_fill(edge if flaw == "inverted" else ~edge, -9e15)
        alpha = masked.softmax({"by source": 0, "by head": 2}.get(flaw, 1))
        wrong = {
            "all edges": lambda: masked.flatten(0, 1).softmax(0).view_as(e),
            "no softmax": lambda: e * edge,
            "undivided": masked.exp,
            "overflow": lambda: masked.exp() / masked.exp().sum(1, keepdim=True),
            "unused": lambda: edge / edge.sum(1, keepdim=True),
        }
        alpha = self.drop(wrong[flaw]() if flaw in wrong else alpha)
        messages = alpha * (h[:, None] if flaw == "x_i" else h)
        return messages.mean(1) if flaw == "mean" else messages.sum(1)


class ListGAT(MatrixGAT):
    def mix(self, x, h, edge_index, flaw):
        j, i = with_loops(edge_index, len(x))
        e = self.scores(x, h, i, j)
        wrong = {
            "by source": lambda: softmax(e, j),
            "by head": lambda: e.softmax(1),
            "all edges": lambda: e.softmax(0),
            "no softmax": lambda: e,
            "undivided": e.exp,
            "overflow": lambda: e.exp() / scatter(e.exp(), i)[i],
            "unused": lambda: 1 / i.bincount()[i, None, None].to(h),
        }
        alpha = self.drop(wrong[flaw]() if flaw in wrong else softmax(e, i))
        messages = alpha * h[i if flaw == "x_i" else j]
        return scatter(messages, i, reduce="mean" if flaw == "mean" else "sum")


class Called(nn.Module):
    """Another way to call the `inner` layer."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner


class GraphFirst(Called):
    def forward(self, graph, x):
        return self.inner(x, graph)


class Chained(Called):
    def forward(self, pair):
        return self.inner(*pair), pair[1]


class ChainedGraphFirst(Called):
    def forward(self, pair):
        return pair[0], self.inner(pair[1], pair[0])


class Holding(Called):
    def __init__(self, inner, graph):
        super().__init__(inner)
        self.graph = nn.Parameter(graph, requires_grad=False)

    def forward(self, x):
        return self.inner(x, self.graph)


class NeedsMore(Called):
    def forward(self, x, graph, scale):
        return self.inner(x, graph) * scale


class Around(Called):
    """Its `code` gets the inner layer and its own arguments."""

    def __init__(self, inner, code):
        super().__init__(inner)
        self.code = code

    def forward(self, x, graph):
        return self.code(self.inner, x, graph)


class NeedsWeights(Called):
    def forward(self, x, edge_index, edge_weight):
        return self.inner(x, edge_index, edge_weight)


class WrongDefault(Called):
    """Without weights, it divides by both degrees and not by their roots."""

    def forward(self, x, edge_index, norm=None):
        if norm is None:
            norm = 1 / edge_index[1].bincount(minlength=len(x))[edge_index].prod(0).to(x)
        return self.inner(x, edge_index, norm)


class Broken(Called):
    def forward(self, x, edge_index):
        source, target = self.inner(x).new_ones(()) * edge_index.long()
        return self.missing(source, target)


class OneGraphGCN(nn.Module):
    """It normalises in its constructor."""

    def __init__(self, inputs, outputs, adj, flaw=""):
        super().__init__()
        looped = adj + torch.eye(len(adj))
        degree = looped.sum(1)
        if flaw == "ones":
            degree = (adj.float() @ torch.ones(inputs, inputs)).diag()
        root = degree.diag() ** -0.5 if flaw == "matrix" else (degree**-0.5).diag()
        self.mixing, self.lin = root @ looped @ root, nn.Linear(inputs, outputs, bias=False)

    def forward(self, x):
        return self.mixing @ self.lin(x)


class AddedMaskGAT(nn.Module):
    """Its graph is 0 on an edge and -inf elsewhere."""

    def __init__(self, flaw=""):
        super().__init__()
        self.lin, self.flaw = nn.Linear(6, 4, bias=False), flaw
        self.mine, self.theirs = (nn.Parameter(torch.randn(1, 4)) for _ in range(2))

    def forward(self, x, mask):
        h = self.lin(x)
        e = (h * self.mine)[:, None] + h * self.theirs
        e = F.leaky_relu(e if self.flaw == "unsummed" else e.sum(2, keepdim=True), 0.2)
        e = e / 2 if self.flaw == "scaled" else e
        if self.flaw == "inverted":  # which would be right for a mask of 0 and -inf
            return (e.masked_fill(mask[..., None] != 0, -torch.inf).softmax(1) * h).sum(1)
        return ((e + mask[..., None]).softmax(1) * h).sum(1)
