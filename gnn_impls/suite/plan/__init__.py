"""What a run will time: its graphs, sweeps and cells."""
