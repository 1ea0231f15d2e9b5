"""Whatever gives labels a score. `base` has the protocol, and `registry` lists them all."""
