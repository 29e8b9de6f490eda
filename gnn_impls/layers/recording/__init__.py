"""Find out what a layer's `message` computes, by running it on stand-ins.

`sandbox` runs the function so that it can reach nothing real, and so can leave no trace. Each
operation on a `stand_in` makes one of `terms`, and `lowering` turns the last into an aggregation.
Whatever they do not know raises `Detour`.
"""
