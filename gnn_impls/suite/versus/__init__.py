"""Did a commit or another interpreter change a time? The same cell from both takes turns."""
