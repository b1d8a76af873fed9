"""iLQR with input limits: a time-varying affine policy about one trajectory.

iLQR is differential dynamic programming (DDP) without the second derivatives of the dynamics.
`optimizer`, `robust` and `constrained` are the interfaces, and `ilqr` is their compiled loop.
"""
