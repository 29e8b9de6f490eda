"""Graphs to run on: generators, graph files and named data sets."""
