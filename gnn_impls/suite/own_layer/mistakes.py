"""The known mistakes, each with its remedy. To name another, add an entry to a table.

An entry changes some of `equations.STEPS`, and is tried on each model that has those steps.
"""

from gnn_impls.suite.own_layer.equations import Mistake

_MEAN = "It takes the mean of its weighted messages, which must be summed."
_AXIS = "Its softmax runs over {}. It must run over the edges that each node receives."

UNNORMALISED = Mistake(
    "It never normalises by the degrees, and its caller cannot do that for it. Multiply the "
    "message from j to i by (degree[i] * degree[j]) ** -0.5.",
    powers=lambda t, _: (0, 0),
)

# These show on the plainest graph.
GLARING = (
    UNNORMALISED,
    Mistake(
        "It takes the degrees from A, so the self-loop that it adds is not counted. Sum the rows "
        "of A + I.",
        counted=lambda t, _: t.listed,
    ),
    Mistake(
        "It adds the self-loops after it normalises. Add them first.",
        counted=lambda t, _: t.listed,
        matrix=lambda t, _: t.factor * t.listed + t.looped - t.listed,
    ),
    Mistake(
        "It gives each self-loop a weight of 2, as if it added them twice.",
        looped=lambda t, looped: 2 * looped - t.listed,
    ),
    Mistake(
        "It divides each message by the degree of its source, and not of its target. A sum "
        "without keepdim=True does that.",
        powers=lambda t, powers: powers[::-1],
    ),
    Mistake(
        "It divides by both degrees, and not by their square roots. Use the power -1/2.",
        powers=lambda t, _: (-1, -1),
    ),
    Mistake("It raises the degrees to the power 1/2. Use -1/2.", powers=lambda t, _: (0.5, 0.5)),
    Mistake("It applies D^-1/2 on the target's side only. Do both.", powers=lambda t, _: (-0.5, 0)),
    Mistake("It applies D^-1/2 on the source's side only. Do both.", powers=lambda t, _: (0, -0.5)),
    Mistake(
        "Each node gets only its own row, so it ignores the graph, or it sends the target's row "
        "x_i in place of x_j. Sum the rows of the neighbours.",
        summed=lambda t, _: t.h,
    ),
    Mistake(
        "Each message is the target's own row, x_i. Send the source's row, x_j.",
        summed=lambda t, _: t.alpha.sum(1) * t.h,
    ),
    Mistake(_MEAN, summed=lambda t, rows: rows / t.looped.sum(1).clamp(min=1)[:, None, None]),
    Mistake(_MEAN, summed=lambda t, rows: rows / len(rows)),
    Mistake(_AXIS.format("the edges that a node sends"), share=lambda t, _: t.masked.softmax(0)),
    Mistake(_AXIS.format("the heads"), share=lambda t, _: t.scores.softmax(2) * t.count),
    Mistake(_AXIS.format("the heads"), share=lambda t, _: t.masked.clamp(min=-1e9).softmax(2)),
    Mistake(
        _AXIS.format("all edges of the graph at once"),
        share=lambda t, _: t.masked.flatten(0, 1).softmax(0).view_as(t.masked),
    ),
    Mistake("It applies no softmax to its scores.", share=lambda t, _: t.scores * t.count),
    Mistake(
        "It takes the exponential of each score, but has no softmax. Divide by each node's sum.",
        share=lambda t, _: t.masked.exp(),
    ),
    Mistake(
        "It ignores the graph, so each node attends to all. Mask the scores with -inf.",
        masked=lambda t, _: t.scores,
    ),
    Mistake(
        "Its mask is inverted, so each node attends to those that are not its neighbours. Put "
        "-inf where there is no edge.",
        count=lambda t, count: (count == 0).double(),
    ),
    Mistake(
        "It masks after the softmax, so a node's attention does not sum to 1. Mask the scores "
        "with -inf first.",
        share=lambda t, _: t.scores.softmax(1) * t.count,
    ),
    Mistake(
        "It masks the scores with 0, so nodes that are no neighbours still get attention. Mask "
        "with -inf.",
        masked=lambda t, _: t.scores * t.count,
    ),
    Mistake(
        "It does not sum its scores over the channels, so each channel has an attention of its "
        "own. Sum the product with the attention vector over its last axis.",
        dot=lambda t, _: lambda rows, name: rows * t.tensors[name],
    ),
    Mistake(
        "It applies no LeakyReLU to the sum of a score's two halves, so the target's half cancels "
        "in the softmax.",
        bent=lambda t, _: t.pairs,
    ),
    Mistake("Its scores have no effect on the attention.", scores=lambda t, scores: 0 * scores),
    Mistake("It negates the scores, as in exp(-score). Drop the minus.", scores=lambda t, s: -s),
    Mistake("It sums its heads. Average or join them.", joined=lambda t, m: m * t.binding.heads),
)
# These need an unusual graph.
HIDDEN = (
    Mistake(UNNORMALISED.text, matrix=lambda t, _: (t.looped != 0).double()),
    Mistake(
        "It drops the self-loops, so no node gets its own row. Keep them.",
        looped=lambda t, looped: looped - looped.diagonal().diag(),
    ),
    Mistake(
        "It counts the degrees along the wrong axis, as the edges that a node sends. Count those "
        "that it receives.",
        counted=lambda t, counted: counted.T,
    ),
    Mistake(
        "Its degrees count the edges, but its sum weighs them. Sum the weights.",
        counted=lambda t, counted: (counted != 0).double(),
    ),
)
