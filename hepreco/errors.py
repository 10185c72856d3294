"""The errors that a user can mend, and that the command line prints as one line."""

import difflib
import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class HeprecoError(Exception):
    """A fault in the input, the settings or the installation. Its message is one line that names the cause.

    Examples:
        >>> hepreco.read("missing.root")
        Traceback (most recent call last):
        hepreco.errors.UnreadableFileError: missing.root: no such file
    """


class UnreadableFileError(HeprecoError):
    """A file, or a part of one, that cannot be read: the only kind of fault that a run may skip."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Put the subject, such as a file's name, before the message of any `HeprecoError` that the block raises."""
    try:
        yield
    except HeprecoError as error:
        raise type(error)(f"{subject}: {error}") from None


def one_line(error: BaseException) -> str:
    """Another library's message as one short line, to be quoted in one of ours."""
    return " ".join(str(error).split())[:300] or type(error).__name__


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A clause that suggests the nearest known name, or nothing if none is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise HeprecoError(f"{module} is not installed; in a clone of hepreco, run: pip install '.[{extra}]'")
