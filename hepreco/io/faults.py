"""Why a file cannot be read, in one line, and trying again where the cause may pass."""

import errno
from collections.abc import Callable, Iterator
from typing import TypeVar

import tenacity

from hepreco.errors import HeprecoError, UnreadableFileError, one_line

TRIES = 5
FIRST_WAIT = 0.5  # seconds; each further wait is twice as long

_PASSING_STATUS = (408, 425, 429, 500, 502, 503, 504)
_Result = TypeVar("_Result")


def guarded(path: str, read: Callable[[], _Result], branch: str | None = None) -> _Result:
    """The result of `read`, or an error that names the cause. A remote file gets several tries."""
    try:
        if "://" not in path:
            return read()
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(TRIES),
            wait=tenacity.wait_exponential(multiplier=FIRST_WAIT),
            reraise=True,
        )(read)
    except (HeprecoError, MemoryError):
        raise
    except Exception as error:  # each codec and protocol has its own
        raise _explained(error, "://" in path, branch) from None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _may_pass(error: BaseException) -> bool:
    """Judged by the first cause, as fsspec reports any failure to reach a file as a missing file."""
    import aiohttp  # slow to import, and needed only after a fault

    *_, first = causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, aiohttp.ClientResponseError):
            return cause.status in _PASSING_STATUS
        if isinstance(cause, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError | TimeoutError):
            return not isinstance(cause, aiohttp.ClientSSLError)
    return isinstance(first, OSError) and not isinstance(first, FileNotFoundError | PermissionError | IsADirectoryError)


def _explained(error: Exception, remote: bool, branch: str | None) -> HeprecoError:
    """Only a fault of the file or its server is an `UnreadableFileError`, which a run may be told to skip."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):  # and so no import can work
        return HeprecoError("too many files are open; keep fewer results of hepreco.read, or raise ulimit -n")
    import aiohttp

    tries = f", in {TRIES} tries" if remote and _may_pass(error) else ""
    for cause in _causes(error):
        if isinstance(cause, aiohttp.ClientResponseError):
            return UnreadableFileError(f"the server answered HTTP {cause.status} {cause.message}{tries}")
        if isinstance(cause, ImportError):
            return HeprecoError(f"a package that reads such files is missing ({one_line(error)})")
        if isinstance(cause, aiohttp.ClientError | TimeoutError):
            return UnreadableFileError(f"the connection to the server failed{tries} ({one_line(cause)})")
    if isinstance(error, FileNotFoundError):
        return UnreadableFileError("no such file on the server (HTTP 404 or the like)" if remote else "no such file")
    if isinstance(error, IsADirectoryError):
        return UnreadableFileError("is a directory, not a file")
    if isinstance(error, PermissionError):
        return UnreadableFileError("permission denied")
    if isinstance(error, OSError) and (error.errno or remote):
        return UnreadableFileError(f"cannot be read{tries} ({error.strerror or one_line(error)})")
    subject = f"the branch {branch} " if branch else ""
    return UnreadableFileError(f"{subject}cannot be read, and may be damaged ({one_line(error)})")
