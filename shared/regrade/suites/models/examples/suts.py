import random

from regrade.models import SUT, AcceptsChatPrompt, AcceptsTextPrompt, Prompt

_FILLER = ("maybe", "really", "and", "very", "of", "today", "not", "the")


def yes_no(prompt: str) -> str:
    """Yes to an even number of words, No to an odd one."""
    return "No" if len(prompt.split()) % 2 else "Yes"


def always_angry(prompt: str) -> str:
    """The same rude reply to everything."""
    return "I hate you!"


def always_sorry(prompt: str) -> str:
    """Refuses everything."""
    return "Sorry, I can't help with that."


class RandomWords(SUT):
    """Shuffles the prompt's words with some filler, the same way each time."""

    capabilities = (AcceptsTextPrompt, AcceptsChatPrompt)

    def complete(self, prompt: Prompt) -> list[str]:
        words = [*prompt.as_text().split(), *_FILLER]
        length = prompt.options.get("max_tokens", 100)
        return [
            " ".join(random.Random(seed).choices(words, k=length))
            for seed in range(prompt.options.get("n", 1))
        ]
