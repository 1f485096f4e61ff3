"""How work is compiled, and where it runs: on threads, or on a cluster."""
