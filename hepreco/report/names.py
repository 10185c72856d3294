"""Names for files, keys and columns that must not be taken for each other."""

from collections.abc import Callable, Iterable


def distinct(names: Iterable[str], taken: Iterable[str] = (), *, ignore_case: bool = False) -> list[str]:
    """The names, of which each one that is taken or repeats an earlier one gets `_2`, `_3`... added.

    Files need `ignore_case`, since the disks of macOS and Windows do.
    """
    key: Callable[[str], str] = str.casefold if ignore_case else str
    names = list(names)
    used, wanted = set(map(key, taken)), set(map(key, names))
    found = []
    for name in names:
        candidate, number = name, 1
        while key(candidate) in used or (number > 1 and key(candidate) in wanted):
            number += 1
            candidate = f"{name}_{number}"
        used.add(key(candidate))
        found.append(candidate)
    return found
