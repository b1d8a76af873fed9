"""The time-varying policy about one trajectory: differential dynamic programming with limits."""
