"""What lets the many fits of a search share their expensive steps."""

from collections.abc import Callable, Hashable


class Cache:
    """Remember the expensive steps of `fit` or `predictions` for one fixed set of rows.

    A key names a step and its parameters, but not the rows. So other rows need another cache. This
    base class remembers nothing, and a search uses a subclass that does.
    """

    neighbor_depth = 0
    """How many neighbours to find at least, so that one graph serves every smaller k."""

    def get[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value that was remembered under this key, or else compute it."""
        return compute()


NO_CACHE = Cache()
