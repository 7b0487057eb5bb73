"""Makes a request smaller for as long as something stays true of it."""

from collections.abc import Awaitable, Callable, Iterator

from regrade.suites.replay.request import Request, Values
from regrade.suites.replay.shrink import cuts

Trial = Callable[[Request], Awaitable[bool | None]]
"""Whether a request still shows the change, or None if no more may be tried."""
_Smaller = Iterator[Values]

# Most trials cost no call, since the referee turns them down; a user's referee may be slow.
MAX_TRIALS = 2000


async def reduce(request: Request, trial: Trial) -> tuple[Request, bool]:
    """Give the smallest request found, and whether every cut of it was tried."""
    tried, before = {request}, None
    while before != request:
        before = request
        for stage in (_fewer_params, _both_cut, _one_cut, _smaller_params, _fewer_characters):
            waiting = _by_size(stage, request)
            while waiting:
                smaller = waiting.pop()
                if smaller in tried:
                    continue
                tried.add(smaller)
                shows = await trial(smaller) if len(tried) < MAX_TRIALS else None
                if shows is None:
                    return request, False
                if shows:
                    request, waiting = smaller, _by_size(stage, smaller)
    return request, True


def size(request: Request) -> int:
    return len(request.response) + len(request.answer) + len(request.params)


def _by_size(stage: Callable[[Values], _Smaller], request: Request) -> list[Request]:
    """The smallest last."""
    smaller = (Request.of(*values) for values in stage(request.exact()))
    return sorted(smaller, key=size, reverse=True)


def _fewer_params(values: Values) -> _Smaller:
    for params in cuts.of_items(values.params).values():
        yield values._replace(params=params)


def _smaller_params(values: Values) -> _Smaller:
    for key, value in values.params.items():
        for left in cuts.of_items(value).values():
            yield values._replace(params={**values.params, key: left})


def _both_cut(values: Values) -> _Smaller:
    """A response that equals its answer stays equal only if both lose the same part."""
    for cut in (cuts.of_structure, cuts.of_characters):
        answers = cut(values.answer)
        for name, response in cut(values.response).items():
            if name in answers:
                yield values._replace(response=response, answer=answers[name])


def _one_cut(values: Values) -> _Smaller:
    return _each_side(values, cuts.of_structure)


def _fewer_characters(values: Values) -> _Smaller:
    return _each_side(values, cuts.of_characters)


def _each_side(values: Values, cut: Callable[[object], cuts.Cuts]) -> _Smaller:
    for response in cut(values.response).values():
        yield values._replace(response=response)
    for answer in cut(values.answer).values():
        yield values._replace(answer=answer)
