"""Calls users' functions, plain or async, without stalling the run."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from regrade.errors import TargetError
from regrade.suites.models.registry import explain


async def call(function: Callable[..., Any], *args: Any, seconds: float) -> Any:
    """Whatever the function raises, and taking too long, is a `TargetError`."""
    try:
        async with asyncio.timeout(seconds) as limit:
            if inspect.iscoroutinefunction(function):
                return await function(*args)
            value = await _in_thread(function, args)
            return await value if inspect.isawaitable(value) else value
    except (Exception, SystemExit) as error:
        if limit.expired():
            raise TargetError("Timeout", f"No answer within {seconds:g} s.") from None
        raise TargetError("Exception", explain(error)) from None


async def _in_thread(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """An executor's threads are joined at exit, so one call that hung would hang the command."""
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def settle(value: Any, error: BaseException | None) -> None:
        if not ended.done():
            ended.set_result((value, error))

    def work() -> None:
        value = failure = None
        try:
            value = function(*args)
        except BaseException as error:
            failure = error
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(settle, value, failure)

    threading.Thread(target=work, daemon=True).start()
    value, error = await ended
    if error is not None:
        raise error
    return value
