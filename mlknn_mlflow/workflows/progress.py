"""The progress bar of a search in a notebook or a terminal, unless the caller shows its own."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from mlknn_mlflow.tuning.search import Search

type OnProgress = Callable[[Search], object]


@contextmanager
def progress_bar(given: OnProgress | None) -> Iterator[OnProgress]:
    if given or not ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
        yield given or (lambda search: None)
        return
    from tqdm import tqdm

    bars: list[Any] = []

    def show(search: Search) -> None:
        done, objective = len(search.trials), search.settings.objective
        if not bars:
            bar = tqdm(desc="Trials", total=search.settings.trials, initial=done, unit="trial")
            bars.append(stack.enter_context(bar))
        if done:
            best = search.leader.scores.mean[objective]
            bars[0].set_postfix_str(f"best {objective} {best:.4f}", refresh=False)
            bars[0].update(done - bars[0].n)

    with ExitStack() as stack:
        yield show
