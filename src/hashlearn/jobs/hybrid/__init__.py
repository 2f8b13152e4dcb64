"""The hybrid solver: count and sample the cache, choose the penalty, make an online pass, then descend by L-BFGS."""
