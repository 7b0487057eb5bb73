"""Finds, in a diff, the words that a response would need to reach the changed code."""

import keyword
import re
from collections import Counter

MAX_WORDS = 100
_MAX_LINE = 1000
_STRING = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")
_NAME = re.compile(r"\b[A-Za-z]{2,12}\b")
_NOT_CODE = re.compile(r"\.(md|rst|lock|ya?ml|svg|html)$|requirements[^/]*$")


def words_in(diff: str) -> list[str]:
    """The short string literals, and then the names, that a unified diff adds or removes."""
    strings: Counter[str] = Counter()
    names: Counter[str] = Counter()
    is_code = True
    for line in diff.splitlines():
        if line.startswith(("--- ", "+++ ")):
            if "/dev/null" not in line:
                is_code = not _NOT_CODE.search(line[:_MAX_LINE].partition("\t")[0])
        elif is_code and line.startswith(("+", "-")) and len(line) <= _MAX_LINE:
            # What a line's old and new forms share cancels out.
            count = Counter.update if line[0] == "+" else Counter.subtract
            count(strings, [double or single for double, single in _STRING.findall(line)])
            count(names, _NAME.findall(_STRING.sub("", line).partition("#")[0]))
    literals = [text.replace("\\\\", "\\") for text, net in strings.items() if net]
    words = [text for text in literals if text.strip() and len(text) <= 40 and text.count(" ") < 3]
    # Names say less than literals, so they never crowd them out.
    changed = [name for name, net in names.items() if net and not keyword.iskeyword(name)]
    words += changed[: max(3, len(words) // 4)]
    return list(dict.fromkeys(words))[:MAX_WORDS]
