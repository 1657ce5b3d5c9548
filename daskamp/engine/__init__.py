"""The one loop, and the ways to run its sweeps: in memory, on threads or on a cluster."""
