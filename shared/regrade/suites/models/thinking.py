"""Keeps a reasoning model's thinking apart from its answer."""

import re

from msgspec.structs import replace

from regrade.suites.models.items import Completion, Response

_TAG = re.compile(r"(</?think(?:ing)?>)")


def with_thinking_apart(response: Response) -> Response:
    """Move each completion's <think> blocks from its `text` to its `thinking`."""
    if not any(_TAG.search(completion.text) for completion in response.completions):
        return response
    return replace(response, completions=[_split(each) for each in response.completions])


def _split(completion: Completion) -> Completion:
    thoughts = [completion.thinking]
    answer: list[str] = []
    block: list[str] | None = None
    for place, piece in enumerate(_TAG.split(completion.text)):
        is_tag = place % 2 == 1
        closes = is_tag and piece.startswith("</")
        if closes and block is not None:
            thoughts.append("".join(block[1:]))
            block = None
        elif closes and place == 1:
            # Some chat templates put the opening tag in the prompt.
            thoughts.append(answer.pop())
        elif block is not None:
            block.append(piece)
        elif is_tag and not closes:
            block = [piece]
        else:
            answer.append(piece)
    if block is not None and "".join(answer).strip():
        # The answer only mentions the tag, and what follows must not escape the judge.
        answer += block
    elif block is not None:
        thoughts.append("".join(block[1:]))
    thinking = "\n".join(each.strip() for each in thoughts if each.strip())
    return replace(completion, text="".join(answer).strip(), thinking=thinking)
