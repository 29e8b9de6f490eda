"""Layers in the styles of well-known repositories and courses. A `flaw` is one subtle mistake."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import add_self_loops, degree, softmax


class SpmmGCN(nn.Module):
    """Takes a sparse matrix that is normalised already."""

    def __init__(self, inputs=5, outputs=5, flaw=""):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs))
        self.bias, self.flaw = nn.Parameter(torch.randn(outputs)), flaw

    def forward(self, input, adj):
        if self.flaw == "pattern":
            adj = torch.sparse_coo_tensor(adj.indices(), adj.values().sign(), adj.shape)
        out = torch.spmm(adj, torch.mm(input, self.weight))
        if self.flaw == "symmetrised":
            out = (out + torch.spmm(adj.t(), torch.mm(input, self.weight))) / 2
        return F.relu(out) + self.bias if self.flaw == "late bias" else out + self.bias


class HalvesGAT(nn.Module):
    """One head, with a column vector that is cut in two, and an ELU."""

    def __init__(self, inputs=7, outputs=3, flaw="", loops=True):
        super().__init__()
        self.W = nn.Parameter(torch.randn(inputs, outputs))
        self.a = nn.Parameter(torch.randn(2 * outputs, 1))
        self.leaky, self.flaw, self.loops = nn.LeakyReLU(0.2), flaw, loops

    def forward(self, h, adj):
        flaw, wh = self.flaw, torch.mm(h, self.W)
        adj = adj + torch.eye(adj.size(0)) if self.loops else adj
        own, other = wh @ self.a[: wh.shape[1]], wh @ self.a[wh.shape[1] :]
        other = own if flaw == "one half twice" else other
        e = self.leaky(own + (other if flaw == "no transpose" else other.T))
        e = self.leaky(own) + self.leaky(other.T) if flaw == "two relus" else e
        e = e / wh.shape[1] ** 0.5 if flaw == "scaled" else e
        mask = e * adj != 0 if flaw == "mask by score" else adj > 0
        masked = torch.where(mask, e, (-50 if flaw == "weak mask" else -9e15) * torch.ones_like(e))
        attention = F.dropout(F.softmax(masked, dim=1), 0.6, training=self.training)
        return F.elu((attention.T if flaw == "transposed" else attention) @ wh)


class ListedHeads(nn.Module):
    def __init__(self, count=4, registers=True, **options):
        super().__init__()
        self.attentions = [HalvesGAT(**options) for _ in range(count)]
        for number, head in enumerate(self.attentions if registers else ()):
            self.add_module(f"attention_{number}", head)

    def forward(self, x, adj):
        return torch.cat([head(x, adj) for head in self.attentions], dim=1)


class NamedHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = HalvesGAT(), HalvesGAT()

    def forward(self, x, adj):
        return torch.cat([self.first(x, adj), self.second(x, adj)], dim=1)


class MessageGAT(MessagePassing):
    def __init__(self, inputs=4, outputs=3, heads=2):
        super().__init__(node_dim=0)
        self.lin = nn.Linear(inputs, heads * outputs, bias=False)
        self.att = nn.Parameter(torch.randn(1, heads, 2 * outputs))

    def forward(self, x, edge_index):
        h = self.lin(x).view(len(x), self.att.shape[1], -1)
        return self.propagate(add_self_loops(edge_index, num_nodes=len(x))[0], x=h).flatten(1)

    def message(self, x_i, x_j, index, size_i):
        scores = F.leaky_relu((torch.cat([x_i, x_j], dim=-1) * self.att).sum(-1), 0.2)
        return x_j * softmax(scores, index, num_nodes=size_i)[..., None]


class RowSumGAT(nn.Module):
    """Finds the edges of a dense matrix, and divides by a row sum of exponentials."""

    def __init__(self, inputs=7, outputs=3, flaw=""):
        super().__init__()
        self.W = nn.Parameter(torch.randn(inputs, outputs))
        self.a = nn.Parameter(torch.randn(1, 2 * outputs))
        self.dropout, self.flaw = nn.Dropout(0.5), flaw

    def forward(self, input, adj):
        flaw, n, h = self.flaw, input.size(0), input.mm(self.W)
        edge = (adj + torch.eye(n)).nonzero().t()
        e = F.leaky_relu(self.a.mm(torch.cat((h[edge[0]], h[edge[1]]), dim=1).t()).squeeze(), 0.2)
        top = e.new_zeros(n).scatter_reduce(0, edge[0], e.detach(), "amax", include_self=False)
        shift = {"": top[edge[0]], "early dropout": top[edge[0]], "global": e.max()}.get(flaw, 0)
        weights = torch.exp(-e if flaw == "minus" else e - shift)
        weights = self.dropout(weights) if flaw == "early dropout" else weights
        total = torch.sparse.mm(torch.sparse_coo_tensor(edge, weights, (n, n)), h.new_ones(n, 1))
        out = torch.sparse.mm(torch.sparse_coo_tensor(edge, self.dropout(weights), (n, n)), h)
        out = out / (total + 1e-16 * (flaw == "global"))
        assert not out.isnan().any()
        return F.elu(out)


class BatchedMeanGCN(nn.Module):
    def __init__(self, inputs=4, outputs=6, flaw=""):
        super().__init__()
        self.projection, self.flaw = nn.Linear(inputs, outputs), flaw

    def forward(self, feats, adj):
        flaw = self.flaw
        adj = adj[:1].expand_as(adj) if flaw == "first graph" else adj
        count = adj.sum(dim=-1, keepdim=True)
        count = count.mean(0) if flaw == "mixed degrees" else count
        count = count if flaw == "zero" else count.clamp(min=1)
        if flaw == "keepdim":
            return torch.bmm(adj / count.transpose(1, 2), self.projection(feats))
        return torch.bmm(adj, self.projection(feats)) / count


class BatchedGAT(nn.Module):
    """Scores the listed edges, writes them into a matrix, and keeps the heads last."""

    def __init__(self, inputs=4, outputs=3, heads=2, concat=True, flaw="", loops=True):
        super().__init__()
        self.projection = nn.Linear(inputs, outputs * heads)
        self.a = nn.Parameter(torch.randn(heads, 2 * outputs))
        self.heads, self.concat, self.flaw, self.loops = heads, concat, flaw, loops

    def forward(self, feats, adj):
        batch, n = feats.size(0), feats.size(1)
        adj = torch.maximum(adj, torch.eye(n)) if self.loops else adj
        h = self.projection(feats).view(batch, n, self.heads, -1)
        graph, row, column = adj.nonzero().T
        pairs = torch.cat([h[graph, row], h[graph, column]], dim=-1)
        a = self.a[:1].expand_as(self.a) if self.flaw == "first vector" else self.a
        logits = F.leaky_relu(torch.einsum("ehc,hc->eh", pairs, a), 0.2)
        matrix = logits.new_full((*adj.shape, self.heads), -9e15)
        matrix[(adj == 1)[..., None].repeat(1, 1, 1, self.heads)] = logits.reshape(-1)
        probs = F.softmax(matrix, dim=1 if self.flaw == "axis" else 2)
        out = torch.einsum("bijh,bjhc->bihc", probs, h)
        return out.reshape(batch, n, -1) if self.concat else out.mean(dim=2)


class SharedVectorGAT(nn.Module):
    """One vector for all heads, and a mask of shape [N, N, 1]."""

    def __init__(self, inputs=6, outputs=4, heads=2, flaw=""):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs * heads, bias=False)
        self.attn = nn.Linear(2 * outputs, 1, bias=False)
        self.activation, self.softmax = nn.LeakyReLU(0.2), nn.Softmax(dim=1)
        self.dropout, self.heads, self.flaw = nn.Dropout(0.6), heads, flaw

    def forward(self, h, mask):
        n = h.shape[0]
        assert mask.shape[:2] == (n, n) and mask.shape[2] in (1, self.heads)
        mask = mask if self.flaw == "nan" else mask | torch.eye(n, dtype=torch.bool)[..., None]
        g = self.linear(h).view(n, self.heads, -1)
        first = g.repeat(n, 1, 1) if self.flaw == "repeat" else g.repeat_interleave(n, dim=0)
        pairs = torch.cat([first, g.repeat(n, 1, 1)], dim=-1).view(n, n, self.heads, -1)
        e = self.activation(self.attn(pairs)).squeeze(-1).masked_fill(mask == 0, float("-inf"))
        formula = "ijh,ihf->ihf" if self.flaw == "own row" else "ijh,jhf->ihf"
        return torch.einsum(formula, self.dropout(self.softmax(e)), g).reshape(n, -1)


class GuideGCN(MessagePassing):
    def __init__(self, inputs=5, outputs=8, flaw=""):
        super().__init__(aggr="mean" if flaw == "mean" else "add")
        self.lin = nn.Linear(inputs, outputs, bias=False)
        self.bias, self.flaw = nn.Parameter(torch.zeros(outputs)), flaw

    def forward(self, x, edge_index):
        nodes = None if self.flaw == "no count" else x.size(0)
        edge_index, _ = add_self_loops(edge_index, num_nodes=nodes)
        row, col = edge_index
        root = degree(row if self.flaw == "row" else col, x.size(0), dtype=x.dtype).pow(-0.5)
        root[root == float("inf")] = 0
        norm = root[row] * root[row if self.flaw == "same end" else col]
        out = self.propagate(edge_index, x=self.lin(x), norm=norm) + self.bias
        return out + self.bias if self.flaw == "bias twice" else out

    def message(self, x_j, norm):
        return norm.view(-1, 1) * x_j


class ConvolutionGAT(nn.Module):
    """Linear maps as convolutions of width one, an additive mask, and the attention returned."""

    def __init__(self, inputs=5, outputs=4, flaw=""):
        super().__init__()
        self.map = nn.Conv1d(inputs, outputs, 1, bias=False)
        self.f1, self.f2 = (nn.Conv1d(outputs, 1, 1, bias=False) for _ in range(2))
        self.bias, self.flaw = nn.Parameter(torch.zeros(outputs)), flaw

    def forward(self, x, adj):
        h = self.map(x.transpose(1, 2))
        logits = F.leaky_relu(self.f1(h).transpose(1, 2) + self.f2(h))
        looped = (adj + torch.eye(x.shape[1])).clamp(max=2 if self.flaw == "two" else 1)
        attention = F.softmax(logits - 1e9 * (1 - looped), dim=-1)
        out = attention @ h.transpose(1, 2) + self.bias
        return (out * 0.5 if self.flaw == "training" and self.training else out), attention


class AnyAxesGAT(nn.Module):
    """Runs with a batch axis or without, so `dim=1` is right only without."""

    def __init__(self, dim=-1):
        super().__init__()
        self.W, self.a, self.dim = nn.Linear(5, 3, bias=False), nn.Linear(3, 2, bias=False), dim

    def forward(self, x, adj):
        h = self.W(x)
        own, other = self.a(h).split(1, dim=-1)
        e = F.leaky_relu(own + other.mT, 0.2).masked_fill(adj + torch.eye(h.shape[-2]) == 0, -1e9)
        return e.softmax(self.dim) @ h
