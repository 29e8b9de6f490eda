"""Layers as tutorials write them. A `flaw` switches on one mistake."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.utils import softmax


class DenseGCN(nn.Module):
    def __init__(self, inputs=6, outputs=4, flaw="", ending=None):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.flaw, self.ending = flaw, ending or nn.Identity()

    def forward(self, x, adj):
        flaw, eye = self.flaw, torch.eye(len(adj))
        if flaw == "in place":
            adj += eye
        looped = adj if flaw == "in place" else adj + eye * (2 if flaw == "two loops" else 1)
        degree = looped.sum(0 if flaw == "other axis" else 1)
        if flaw == "uncounted":
            degree = adj.sum(1)
        if flaw == "ones":
            degree = torch.diag(adj @ torch.ones(len(self.weight), len(self.weight)).to(adj))
        if flaw == "capped":
            degree = degree.clamp(max=32)
        if flaw == "counted":
            degree = (looped > 0).sum(1).to(adj)
        power = {"no root": -1, "positive": 0.5, "nearly": -0.4999}.get(flaw, -0.5)
        root = torch.diag(degree) ** power if flaw == "matrix" else torch.diag(degree**power)
        norm = root * looped * root if flaw == "elementwise" else root @ looped @ root
        if flaw == "dropout":
            x = F.dropout(x, 0.1)
        if flaw == "noise":
            x = x * (torch.rand_like(x) > 0.5)
        weight = self.weight.detach() if flaw == "detached" else self.weight
        return self.ending(norm @ x @ weight + self.bias)


class DenseGAT(nn.Module):
    def __init__(self, inputs=6, outputs=4, flaw="", loops=False, slope=0.2):
        super().__init__()
        self.W = nn.Linear(inputs, outputs, bias=False)
        self.a = nn.Linear(2 * outputs, 1, bias=flaw == "score bias")
        self.flaw, self.loops, self.slope = flaw, loops, slope

    def forward(self, x, adj):
        flaw, n, h = self.flaw, len(x), self.W(x)
        adj = adj + torch.eye(n) if self.loops else adj
        pairs = torch.cat([h[:, None].expand(n, n, -1), h[None].expand(n, n, -1)], dim=-1)
        e = self.a(pairs).squeeze(-1)
        e = {"linear": e, "tanh": e.tanh()}.get(flaw, torch.where(e > 0, e, self.slope * e))
        if flaw == "early dropout":
            e = F.dropout(e, 0.5, self.training)
        masked = e.masked_fill(adj == 0, -9e15 if flaw == "finite" else -torch.inf)
        alpha = masked.softmax(0 if flaw == "axis" else 1)
        if flaw == "exp":
            alpha = masked.exp() / masked.exp().sum(1, keepdim=True)
        alpha = {
            "late mask": e.softmax(1) * (adj > 0),
            "zero mask": (e * (adj > 0)).softmax(1),
            "no mask": e.softmax(1),
            "unused": adj / adj.sum(1, keepdim=True),
        }.get(flaw, alpha)
        if flaw != "nan":
            alpha = alpha.masked_fill(adj.sum(1, keepdim=True) == 0, 1 / n * (flaw == "finite"))
        self.attention = alpha  # for a plot
        return F.dropout(alpha, 0.6, self.training or flaw == "dropout") @ h


class Heads(nn.Module):
    def __init__(self, heads, join="cat"):
        super().__init__()
        self.heads, self.join = nn.ModuleList(heads), join

    def forward(self, x, graph):
        outs = [head(x, graph) for head in self.heads]
        if self.join == "cat":
            return torch.cat(outs, dim=-1)
        return getattr(torch.stack(outs), self.join)(0)


class EdgeGAT(nn.Module):
    def __init__(self, inputs=6, outputs=4, heads=3, flaw="", flip=False):
        super().__init__()
        self.W = nn.Parameter(torch.randn(heads, inputs, outputs))
        self.left = nn.Parameter(torch.randn(heads, outputs))
        self.right = nn.Parameter(torch.randn(heads, outputs))
        self.flaw, self.flip = flaw, flip

    def forward(self, x, edge_index):
        flaw = self.flaw
        if flaw == "unique":
            edge_index = edge_index.unique(dim=1)
        source, target = edge_index.flip(0) if self.flip else edge_index
        h = torch.einsum("nf,hfc->nhc", x, self.W)
        e = F.leaky_relu((h * self.left).sum(-1)[source] + (h * self.right).sum(-1)[target], 0.1)
        e = e.clamp(-30, 30) if flaw == "clamped" else e
        alpha = softmax(e, source if flaw == "by source" else target, num_nodes=len(x))
        alpha = {"all edges": e.softmax(0), "heads": e.softmax(1)}.get(flaw, alpha)
        alpha = alpha.detach() if flaw == "detached" else alpha
        out = torch.zeros_like(h).index_add(0, target, alpha[..., None] * h[source])
        return out[: int(edge_index.max()) + 1] if flaw == "short" else out


class EdgeGCN(nn.Module):
    """It allocates in float32, so it runs in nothing else."""

    def __init__(self, inputs=6, outputs=4, flaw=""):
        super().__init__()
        self.linear, self.flaw = nn.Linear(inputs, outputs, bias=False), flaw

    def forward(self, x, edge_index):
        source, target = edge_index
        messages, out = self.linear(x)[source], torch.zeros(len(x), self.linear.out_features)
        if self.flaw == "assigned":
            out[target] += messages
        else:
            out.index_add_(0, target, messages)
        degree = torch.bincount(target, minlength=len(x))[:, None]
        return out / (degree if self.flaw == "zero" else degree.clamp(min=1))
