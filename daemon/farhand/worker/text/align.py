"""Pair up the lines that two texts share, by Myers's shortest edit script."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

# A search costs the square of this. Beyond it, the best path so far is kept and the search resumes.
_MAX_DISTANCE = 300
_MAX_SEARCHES = 16  # by then there are more changed lines than a capped diff can show


def shared_lines(
    old: list[bytes], new: list[bytes], check: Callable[[], None]
) -> Iterator[tuple[int, int]]:
    """The indices in `old` and `new` of each line that stays, in order."""
    # Lines that only one side has cannot pair up, and are most of the distance in a real edit.
    common = set(old).intersection(new)
    if not common:
        return
    old_indices = [index for index, line in enumerate(old) if line in common]
    new_indices = [index for index, line in enumerate(new) if line in common]
    a, b = [old[index] for index in old_indices], [new[index] for index in new_indices]
    x = y = 0
    for _ in range(_MAX_SEARCHES):
        if x == len(a) or y == len(b):
            return
        runs = _best_path(a, b, x, y, check)
        for x, y, length in runs:
            yield from zip(old_indices[x - length : x], new_indices[y - length : y])


def _best_path(
    a: list[bytes], b: list[bytes], x: int, y: int, check: Callable[[], None]
) -> list[tuple[int, int, int]]:
    """The runs of equal lines from (x, y) on, each as where it ends in both and its length."""
    first = x - y
    rounds: list[dict[int, tuple[int, int, int]]] = []  # diagonal: run's start, end; came from
    reach = {first: (x, _slide(a, b, x, first), first)}
    goal = len(a) - len(b)
    while True:
        rounds.append(reach)
        if goal in reach and reach[goal][1] == len(a):
            diagonal = goal
            break
        if len(rounds) > _MAX_DISTANCE:
            diagonal = max(reach, key=lambda k: 2 * rounds[-1][k][1] - k)
            break
        check()
        reach = _extend(a, b, reach)
    runs = []
    for reach in reversed(rounds):
        start, end, came_from = reach[diagonal]
        runs.append((end, end - diagonal, end - start))
        diagonal = came_from
    return runs[::-1]


def _extend(
    a: list[bytes], b: list[bytes], reach: dict[int, tuple[int, int, int]]
) -> dict[int, tuple[int, int, int]]:
    """How far each diagonal (x - y) gets with one more line removed or added."""
    starts: dict[int, tuple[int, int]] = {}
    for diagonal, (_, x, _) in reach.items():
        if x - diagonal < len(b) and x >= starts.get(diagonal - 1, (0, 0))[0]:
            starts[diagonal - 1] = x, diagonal
        if x < len(a) and x >= starts.get(diagonal + 1, (0, 0))[0]:
            starts[diagonal + 1] = x + 1, diagonal
    return {k: (x, _slide(a, b, x, k), came_from) for k, (x, came_from) in starts.items()}


def _slide(a: list[bytes], b: list[bytes], x: int, diagonal: int) -> int:
    stop = min(len(a), len(b) + diagonal)
    while x < stop and a[x] == b[x - diagonal]:
        x += 1
    return x
