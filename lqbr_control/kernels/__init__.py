"""CasADi graphs and Numba loops as machine code for this CPU, and their disk cache."""
