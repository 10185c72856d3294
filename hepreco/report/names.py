"""Names for files, keys and columns that must not be taken for each other."""

from collections.abc import Iterable


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, of which each one that is taken or repeats an earlier one gets `_2`, `_3`... added.

    Case does not tell two names apart, as it does not on the disks of macOS and Windows.
    """
    names = list(names)
    used = {name.casefold() for name in taken}
    wanted = {name.casefold() for name in names}
    found = []
    for name in names:
        candidate, number = name, 1
        while candidate.casefold() in used or (number > 1 and candidate.casefold() in wanted):
            number += 1
            candidate = f"{name}_{number}"
        used.add(candidate.casefold())
        found.append(candidate)
    return found
