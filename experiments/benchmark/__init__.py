"""Every speed target, side by side with its peers. Needs Linux and the `benchmark` extra."""
