"""A computation as a graph of pure functions, so that it can be cached or sent to a cluster."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2b
from typing import Any, Generic, Protocol, TypeVar

Value = TypeVar("Value")


class Stage(Generic[Value]):
    """A call, some of whose arguments may be other stages. Equal calls have equal keys.

    The other arguments must be small, and known by their `repr`. A stage that is `costly` is worth
    keeping for whoever needs it next.
    """

    key: str

    def __init__(
        self, function: Callable[..., Value], *arguments: Any, costly: bool = True
    ) -> None:
        self.function, self.arguments, self.costly = function, arguments, costly
        parts = [each.key if isinstance(each, Stage) else repr(each) for each in arguments]
        call = f"{function.__module__}.{function.__qualname__}({', '.join(parts)})"
        self.key = (
            f"{function.__name__.strip('_')}-{blake2b(call.encode(), digest_size=12).hexdigest()}"
        )

    @property
    def inputs(self) -> list["Stage[Any]"]:
        return [argument for argument in self.arguments if isinstance(argument, Stage)]

    def item(self, position: int) -> "Stage[Any]":
        return Stage(_item, self, position, costly=False)


class Given(Stage[Value]):
    """A value of any size, known by its name."""

    def __init__(self, name: str, value: Value) -> None:
        self.key, self.value, self.arguments, self.costly = name, value, (), False


class Cache(Protocol):
    def get(self, key: str, compute: Callable[[], Value]) -> Value: ...


def compute(
    stage: Stage[Value], cache: Cache | None = None, known: Mapping[str, Any] | None = None
) -> Value:
    """`known` replaces the values of `Given` stages, by name."""
    return _Computation(stage, cache, known or {}).value_of(stage)


def _item(values: tuple[Any, ...], position: int) -> Any:
    return values[position]


class _Computation:
    def __init__(self, last: Stage[Any], cache: Cache | None, known: Mapping[str, Any]) -> None:
        self._cache, self._known = cache, known
        self._values: dict[str, Any] = {}
        # The data may be large, so a value is dropped after its last use.
        self._uses = Counter(each.key for each in _edges(last, set()))

    def value_of(self, stage: Any) -> Any:
        if not isinstance(stage, Stage) or isinstance(stage, Given):
            return self._known.get(stage.key, stage.value) if isinstance(stage, Given) else stage

        def call() -> Any:
            return stage.function(*map(self.value_of, stage.arguments))

        key, cache = stage.key, self._cache if stage.costly else None
        if key not in self._values:
            self._values[key] = cache.get(key, call) if cache else call()
        self._uses[key] -= 1
        return self._values.pop(key) if self._uses[key] == 0 else self._values[key]


def _edges(stage: Stage[Any], seen: set[str]) -> Iterator[Stage[Any]]:
    for each in stage.inputs:
        yield each
        if each.key not in seen:
            seen.add(each.key)
            yield from _edges(each, seen)
