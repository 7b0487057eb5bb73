"""The grammar of an expression, and the trees that it gives."""

from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

from regrade.referee.opinions import Declined
from regrade.referee.tokens import Token

MAX_DEPTH = 60

_GRAMMAR = """
?start: sum | sum RELATION sum -> binary
?sum: product | sum SIGN product -> binary
?product: signed | product TIMES signed -> times | product OVER signed -> binary
?signed: joined | SIGN signed -> sign
?joined: power | joined JOIN power -> times
?power: postfix | postfix POWER exponent -> raised
?exponent: power | SIGN exponent -> sign
?postfix: atom | atom BANG -> factorial
?atom: NUMBER -> leaf | NAME -> leaf | CONSTANT -> leaf
     | OPEN items CLOSE -> bracketed | FUNCTION OPEN items CLOSE -> call
items: sum (COMMA sum)*
%declare RELATION SIGN TIMES OVER JOIN POWER BANG NUMBER NAME CONSTANT OPEN CLOSE FUNCTION COMMA
"""


class Tree(NamedTuple):
    """`kind` is number, name, constant, sign, binary, call or list; `text` says which one."""

    kind: str
    text: str
    parts: tuple["Tree", ...] = ()

    def walk(self) -> Iterator["Tree"]:
        """This tree and every tree within it, from the left."""
        pending = [self]
        while pending:
            tree = pending.pop()
            yield tree
            pending += reversed(tree.parts)

    def texts(self, kind: str) -> set[str]:
        return {tree.text for tree in self.walk() if tree.kind == kind}

    def substituted(self, values: Mapping[str, "Tree"]) -> "Tree":
        if self.kind == "name":
            return values.get(self.text, self)
        return self._replace(parts=tuple(part.substituted(values) for part in self.parts))


def binary(left: Tree, operator: str, right: Tree) -> Tree:
    return Tree("binary", operator, (left, right))


class _Builder:
    """Lark calls the method that a rule of the grammar names."""

    def leaf(self, parts: list[Any]) -> Tree:
        return Tree(parts[0].type.lower(), parts[0].value)

    def binary(self, parts: list[Any]) -> Tree:
        return binary(parts[0], parts[1].value, parts[2])

    def times(self, parts: list[Any]) -> Tree:
        return binary(parts[0], "*", parts[2])

    def raised(self, parts: list[Any]) -> Tree:
        return binary(parts[0], "^", parts[2])

    def sign(self, parts: list[Any]) -> Tree:
        return Tree("sign", parts[0].value, (parts[1],))

    def factorial(self, parts: list[Any]) -> Tree:
        if parts[1].value != "!":
            raise Declined("ambiguous", "!! may be a double factorial or a repeated one")
        return Tree("call", "factorial", (parts[0],))

    def items(self, parts: list[Any]) -> tuple[Tree, ...]:
        return tuple(parts[::2])

    def bracketed(self, parts: list[Any]) -> Tree:
        items: tuple[Tree, ...] = parts[1]
        if len(items) == 1:
            return items[0]
        return Tree("list", parts[0].value, items)

    def call(self, parts: list[Any]) -> Tree:
        return Tree("call", parts[0].value, parts[2])


@cache
def _parser() -> Any:
    import lark

    class Given(lark.lexer.Lexer):
        def __init__(self, configuration: Any) -> None:
            pass

        def lex(self, tokens: Any) -> Iterator[lark.Token]:  # type: ignore[override]
            return (lark.Token(token.kind, token.text) for token in tokens)

    return lark.Lark(_GRAMMAR, parser="lalr", lexer=Given, transformer=_Builder())


@lru_cache(maxsize=512)
def parse(tokens: tuple[Token, ...]) -> Tree:
    """Build the tree of tokens whose brackets and multiplications are written out."""
    import lark

    try:
        tree: Tree = _parser().parse(tokens)
    except lark.UnexpectedInput as error:
        raise Declined("unreadable", "it is not an expression that the referee reads") from error
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [part for each in level for part in each.parts]
        if not level:
            return tree
    raise Declined("too_large", f"it is more than {MAX_DEPTH} operations deep")
