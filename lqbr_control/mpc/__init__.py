"""Model predictive control: the planner that the policy server runs, and its solvers."""
