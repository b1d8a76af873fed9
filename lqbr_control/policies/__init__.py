"""Policy structures, each written once as a CasADi expression."""
