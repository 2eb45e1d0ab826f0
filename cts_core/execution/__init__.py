"""Running fits: the cache, memory limits, and the workers on this computer or a cluster."""
