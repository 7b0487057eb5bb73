"""Writes a tree as text: in strict syntax, or as LaTeX."""

from regrade.referee.notation import GREEK
from regrade.referee.trees import Tree

_SUM, _PRODUCT, _POWER, _ATOM = range(1, 5)
_LEVELS = {"*": _PRODUCT, "/": _PRODUCT, "^": _POWER} | dict.fromkeys("+-±∓", _SUM)
_PLAIN = {"^": "**", "±": " plus_minus ", "∓": " minus_plus ", "ln": "log", "abs": "Abs"}
_LATEX = {"*": r" \cdot ", "±": r" \pm ", "∓": r" \mp ", "oo": r"\infty", "i": "I"}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def plain(tree: Tree) -> str:
    """Write a tree with every * and with ** for a power."""
    text = _PLAIN.get(tree.text, tree.text)
    match tree:
        case Tree("constant", "e"):
            return "exp(1)"
        case Tree("constant", "i"):
            return "I"
        case Tree("call" | "list", _, parts):
            items = ", ".join(map(plain, parts))
            return f"{text}({items})" if tree.kind == "call" else text + items + _CLOSERS[text]
    return _joined(tree, text, [plain(part) for part in tree.parts])


def latex(tree: Tree) -> str:
    """Write a tree as LaTeX."""
    parts = [latex(part) for part in tree.parts]
    items = ", ".join(parts)
    match tree.kind, tree.text:
        case ("name", name) | ("constant", "pi" as name):
            letter, _, subscript = name.partition("_")
            if letter in GREEK:
                letter = "\\" + letter
            return f"{letter}_{{{subscript}}}" if subscript else letter
        case "binary", "/":
            return rf"\frac{{{parts[0]}}}{{{parts[1]}}}"
        case "binary", "^":
            return f"{_bracketed(tree.parts[0], parts[0], _ATOM)}^{{{parts[1]}}}"
        case "call", "sqrt":
            return rf"\sqrt{{{items}}}"
        case "call", "abs":
            return rf"\left|{items}\right|"
        case "call", "factorial":
            return f"({items})!"
        case "call", name:
            if name in ("asin", "acos", "atan"):
                name = "arc" + name[1:]
            return rf"\{name}\left({items}\right)"
        case "list", "{":
            return rf"\{{{items}\}}"
        case "list", opener:
            return opener + items + _CLOSERS[opener]
    return _joined(tree, _LATEX.get(tree.text, tree.text), parts)


def _joined(tree: Tree, text: str, parts: list[str]) -> str:
    """Put an operator with its operands, bracketing only those that need it."""
    if not parts:
        return text if tree.kind == "constant" else tree.text
    if tree.kind == "sign":
        return text + _bracketed(tree.parts[0], parts[0], _PRODUCT)
    level = _LEVELS.get(tree.text, 0)
    left = _bracketed(tree.parts[0], parts[0], _ATOM if level == _POWER else level)
    return left + text + _bracketed(tree.parts[1], parts[1], level + 1)


def _bracketed(tree: Tree, text: str, needed: int) -> str:
    if tree.kind in ("sign", "binary") and _LEVELS.get(tree.text, 0) < needed:
        return f"({text})"
    return text
