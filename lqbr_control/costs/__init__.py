"""Costs and constraints, each written once as a CasADi expression."""
