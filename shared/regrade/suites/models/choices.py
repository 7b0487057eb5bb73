"""Multiple choice: puts a row's choices under its question, and finds the letter of its answer."""

from collections.abc import Sequence
from string import ascii_uppercase

from regrade.suites.models.items import Prompt

_INSTRUCTION = 'End your reply with "Answer: " and the letter of your choice.'


def with_choices(prompt: Prompt, choices: Sequence[str]) -> Prompt:
    """Raise `ValueError` for choices that cannot be offered."""
    if not 2 <= len(choices) <= len(ascii_uppercase):
        raise ValueError(f"expected 2 to {len(ascii_uppercase)} choices, got {len(choices)}")
    if not all(choice.strip() for choice in choices):
        raise ValueError("a choice is empty")
    *earlier, last = prompt.as_messages()
    if not isinstance(last.get("content"), str):
        raise ValueError("the prompt's last message must be text, to take the choices")
    listed = "\n".join(map("{}. {}".format, ascii_uppercase, choices))
    text = f"{last['content']}\n\n{listed}\n\n{_INSTRUCTION}"
    return Prompt.of([*earlier, {**last, "content": text}])


def letters_of(answer: str, choices: Sequence[str], counted_from: int | None) -> list[str]:
    """The letters that an answer stands for, given as a letter, a choice's text or its place."""
    answer, letters = answer.strip(), list(ascii_uppercase[: len(choices)])
    if counted_from is not None:
        places = {str(place): letter for place, letter in enumerate(letters, counted_from)}
        if answer not in places:
            raise ValueError(f"expected one of {', '.join(places)}")
        return [places[answer]]
    by_text = [each for each, text in zip(letters, choices, strict=True) if text.strip() == answer]
    if answer.upper() in letters:
        if by_text and answer.upper() not in by_text:
            raise ValueError(f"{answer} is one choice's letter and another's text; give its place")
        return [answer.upper()]
    if not by_text:
        raise ValueError(
            "it is no choice's letter or text; if it is a place, give --choices_counted_from"
        )
    return by_text
