"""Every call to Google is retried for a bounded time, and fails as a `StorageError`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from google.api_core import exceptions
from google.api_core.retry import Retry, if_exception_type
from google.auth.exceptions import GoogleAuthError

from regrade.errors import StorageError, UnreachableError

T = TypeVar("T")

# The clients' own defaults wait up to ten minutes, which is a push's whole deadline.
RETRY_SECONDS = 15.0
ATTEMPT_SECONDS = 40.0

_passing = if_exception_type(
    exceptions.Aborted,
    exceptions.DeadlineExceeded,
    exceptions.InternalServerError,
    exceptions.ResourceExhausted,
    exceptions.ServiceUnavailable,
    exceptions.Unknown,
)
ONE_ATTEMPT = {"retry": Retry(predicate=lambda error: False), "timeout": ATTEMPT_SECONDS}


@contextmanager
def failing_as(service: str, *more: type[Exception]) -> Iterator[None]:
    failures: tuple[type[Exception], ...] = (exceptions.GoogleAPIError, GoogleAuthError, *more)
    try:
        yield
    except exceptions.RetryError as error:
        raise UnreachableError(f"{service} failed: {str(error.cause)[:600]}") from error
    except failures as error:
        raise StorageError(f"{service} failed: {str(error)[:600]}") from error


def call(service: str, attempt: Callable[[], T]) -> T:
    """`attempt` must be safe to repeat after it took effect and its reply was lost."""
    with failing_as(service):
        return Retry(_passing, initial=0.1, maximum=3, timeout=RETRY_SECONDS)(attempt)()
