"""Cuts text to fit a title."""


def shortened(text: str, most: int) -> str:
    """At most `most` characters, cut between words where there is a space to cut at."""
    if len(text) <= most:
        return text
    start = text[: most - 2]
    whole_words, _, _ = start.rpartition(" ")
    return (whole_words or start[:-1]).rstrip(" .,;:") + "..."
