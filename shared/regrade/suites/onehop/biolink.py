"""The Biolink model, read from its YAML: hierarchies, inverses and id prefixes."""

from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from regrade.errors import UsageError

ROOT_CATEGORY = "biolink:NamedThing"
ROOT_PREDICATE = "biolink:related_to"


class Term(Struct):
    is_a: str | None = None
    mixins: list[str] | None = None
    abstract: bool = False
    mixin: bool = False
    deprecated: Any = None
    symmetric: bool = False
    inverse: str | None = None
    id_prefixes: list[str] | None = None


class _Enum(Struct):
    permissible_values: dict[Any, Term | None] | None = None


class _Document(Struct):
    version: str | float
    classes: dict[str, Term | None]
    slots: dict[str, Term | None]
    enums: dict[str, _Enum] = {}


class Biolink:
    """Terms go by their CURIEs, and the values of enums by their names."""

    def __init__(self, document: _Document) -> None:
        self.version = str(document.version)
        self.categories = {_category(n): t or Term() for n, t in document.classes.items()}
        self.slots = {_slot(name): term or Term() for name, term in document.slots.items()}
        self._parents: dict[str, list[str]] = {}
        self._lineages: dict[str, frozenset[str]] = {}
        for terms, spell in ((self.categories, _category), (self.slots, _slot)):
            for name, term in terms.items():
                term.is_a = term.is_a and spell(term.is_a)
                self._parents[name] = [*filter(None, [term.is_a]), *map(spell, term.mixins or ())]
        for enum in document.enums.values():
            for value, entry in (enum.permissible_values or {}).items():
                if entry and entry.is_a:
                    self._parents.setdefault(value, []).append(entry.is_a)
        self._inverses = {name: name for name, term in self.slots.items() if term.symmetric}
        # Only one predicate of a pair names the other.
        for name, term in self.slots.items():
            if term.inverse:
                self._inverses[name] = _slot(term.inverse)
                self._inverses.setdefault(_slot(term.inverse), name)

    def inverse(self, predicate: str) -> str | None:
        return self._inverses.get(predicate)

    def is_a(self, term: str, ancestor: str) -> bool:
        """Whether `term` is `ancestor` or descends from it, also by way of mixins."""
        if term not in self._parents:
            return term == ancestor
        if term not in self._lineages:
            seen, pending = set(), [term]
            while pending:
                if (name := pending.pop()) not in seen:
                    seen.add(name)
                    pending += self._parents.get(name, ())
            self._lineages[term] = frozenset(seen)
        return ancestor in self._lineages[term]

    def implies(self, predicate: str, wanted: str, reverse: bool = False) -> bool:
        """Whether `x predicate y` gives `x wanted y`, or with `reverse`, `y wanted x`."""
        inverse, wanted_inverse = self.inverse(predicate), self.inverse(wanted)
        if reverse:
            wanted, wanted_inverse = wanted_inverse or "", wanted
        return self.is_a(predicate, wanted) or bool(
            inverse and wanted_inverse and self.is_a(inverse, wanted_inverse)
        )

    def prefixes(self, category: str) -> list[str]:
        return self.categories.get(category, Term()).id_prefixes or []

    def parent(self, name: str) -> str | None:
        term = self.categories.get(name) or self.slots.get(name)
        return term.is_a if term else None


def prefix(curie: str) -> str:
    return curie.partition(":")[0]


def _category(name: str) -> str:
    return "biolink:" + "".join(word[:1].upper() + word[1:] for word in name.split())


def _slot(name: str) -> str:
    return "biolink:" + name.replace(" ", "_")


@lru_cache(maxsize=2)
def parse(text: str, name: str) -> Biolink:
    import yaml

    try:
        return Biolink(msgspec.convert(yaml.load(text, yaml.CSafeLoader), _Document))
    except (yaml.YAMLError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{name} is not a Biolink model: {' '.join(str(error).split())}") from None
