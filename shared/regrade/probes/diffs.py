"""Finds, in a diff, the words that a response would need to reach the changed code."""

import keyword
import re
from collections import Counter

MAX_WORDS = 100
_MAX_LINE = 1000
_STRING = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")
_NAME = re.compile(r"\b[A-Za-z]{2,12}\b")
_BEFORE_COMMENT = re.compile(rf"(?!\s*//)(?:{_STRING.pattern}|[^#])*+")
# Probes are quoted in reports.
_NAMES_A_SECRET = re.compile(r"secret|passw|credential|api_?key|(?-i:TOKEN)", re.IGNORECASE)
_LIKE_A_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z]{2})[\w-]{10,}|.*://.*")


def words_in(diff: str) -> list[str]:
    """The short string literals, and then the names, that a unified diff adds or removes."""
    strings: Counter[str] = Counter()
    names: Counter[str] = Counter()
    for line in diff.splitlines():
        is_edit = line.startswith(("+", "-")) and not line.startswith(("--- ", "+++ "))
        if not is_edit or len(line) > _MAX_LINE or _NAMES_A_SECRET.search(line):
            continue
        code = found[0] if (found := _BEFORE_COMMENT.match(line, 1)) else ""
        # What a line's old and new forms share cancels out.
        count = Counter.update if line[0] == "+" else Counter.subtract
        count(strings, [double or single for double, single in _STRING.findall(code)])
        count(names, _NAME.findall(_STRING.sub("", code)))
    literals = [text.replace("\\\\", "\\") for text, net in strings.items() if net]
    words = [text for text in literals if text.strip() and len(text) <= 40 and text.count(" ") < 3]
    words = [text for text in words if not _LIKE_A_KEY.fullmatch(text)]
    # Names say less than literals, so they never crowd them out.
    changed = [name for name, net in names.items() if net and not keyword.iskeyword(name)]
    words += changed[: max(3, len(words) // 4)]
    return list(dict.fromkeys(words))[:MAX_WORDS]
