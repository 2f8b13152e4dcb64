"""How workers meet. One machine is the cluster of size one."""
