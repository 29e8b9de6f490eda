"""The known mistakes, each with its remedy."""

from enum import Enum


class Mistake(Enum):
    # In a GCN.
    DEGREE_MATRIX = (
        "It raises the whole degree matrix to a negative power, so that its zeros become "
        "infinite. Raise the degree vector, and give degree zero a factor of zero."
    )
    SIZED_BY_FEATURES = (
        "It runs only when the number of nodes equals its number of features, so a matrix in it, "
        "such as one of ones, is sized by the feature count. Sum the rows of A + I instead."
    )
    UNCOUNTED_LOOPS = (
        "It takes the degrees from A, so the self-loop that it adds is not counted. Sum the rows "
        "of A + I."
    )
    LATE_LOOPS = "It adds the self-loops after it normalises. Add them first."
    DOUBLE_LOOPS = "It gives each self-loop a weight of 2, as if it added them twice."
    OUT_DEGREE = (
        "It counts the degrees along the wrong axis, as the edges that a node sends. Count those "
        "that it receives."
    )
    UNWEIGHTED_DEGREE = "Its degrees count the edges, but its sum weighs them. Sum the weights."
    SOURCE_DEGREE = (
        "It divides each message by the degree of its source, and not of its target. A sum "
        "without keepdim=True does that."
    )
    NO_ROOT = "It divides by both degrees, and not by their square roots. Use the power -1/2."
    POSITIVE_POWER = "It raises the degrees to the power 1/2. Use -1/2."
    TARGET_SIDE_ONLY = "It multiplies by D^-1/2 on the target's side only. Do so on both sides."
    SOURCE_SIDE_ONLY = "It multiplies by D^-1/2 on the source's side only. Do so on both sides."
    ZERO_DEGREE = (
        "It divides by a degree of zero, which gives NaN or infinity. Give degree zero a factor "
        "of zero, or add the self-loops in the layer."
    )
    # In a GAT.
    FINITE_MASK = (
        "It masks with a finite number such as -9e15, so a node with no neighbour averages all "
        "nodes. Mask with -inf and zero the rows that have no edge, or add the self-loops in the "
        "layer."
    )
    EMPTY_SOFTMAX = (
        "Its softmax gives NaN for a node with no neighbour. Zero the rows that have no edge, or "
        "add the self-loops in the layer."
    )
    SOFTMAX_OVER_TARGETS = (
        "Its softmax runs over the wrong axis: over the edges that a node sends. It must run over "
        "those that a node receives, which is the axis that is then summed."
    )
    SOFTMAX_OVER_HEADS = (
        "Its softmax runs over the wrong axis: over the heads. It must run over the edges that a "
        "node receives."
    )
    SOFTMAX_OVER_GRAPH = (
        "Its softmax runs over the wrong axis: over all edges of the graph at once. It must run "
        "over the edges that each node receives."
    )
    NO_MASK = "It ignores the graph, so each node attends to all. Mask the scores with -inf."
    LATE_MASK = (
        "It masks after the softmax, so a node's attention does not sum to 1. Mask the scores "
        "with -inf first."
    )
    ZERO_MASK = (
        "It masks the scores with 0, so nodes that are no neighbours still get attention. Mask "
        "with -inf."
    )
    NO_LEAKY_RELU = (
        "It applies no LeakyReLU to the sum of a score's two halves, so the target's half cancels "
        "in the softmax."
    )
    NEGATED_SCORES = "It negates the scores after LeakyReLU, as in exp(-score). Drop the minus."
    SUMMED_HEADS = "It sums its heads. Average them, or join them."
    OVERFLOW = (
        "Its exponential overflows when a score is large. Subtract each node's largest score "
        "first, as softmax does."
    )
    UNSTABLE_SOFTMAX = (
        "Its own softmax goes wrong when scores are far apart. Subtract each node's own largest "
        "score, and clamp nothing."
    )
    # In either.
    DROPOUT_IN_EVALUATION = (
        "Its dropout stays on in evaluation. Pass training=self.training, or use nn.Dropout."
    )
    EARLY_DROPOUT = (
        "Its dropout comes before the attention is normalised, so a dropped edge is not simply "
        "left out. Drop after the softmax."
    )
    RANDOM = "Its output is random in evaluation. If that is dropout, drop in training only."
    RANDOM_IN_TRAINING = (
        "In training it is random in a way that cannot be checked. Use nn.Dropout or F.dropout."
    )
    REMEMBERS = "It keeps something from an earlier call, and so is wrong on the next graph."
    CHANGES_INPUTS = (
        "It changes its inputs in place, so a second call on them gives other numbers. Write "
        "adj = adj + ..., and not adj += ..."
    )
