"""Whether a reply recovers the test edge: in its graph, in a result, and with its provenance."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from regrade.suites.onehop import compliance, provenance, queries, trapi, versions
from regrade.suites.onehop.biolink import Biolink
from regrade.suites.onehop.model import Check, Message
from regrade.suites.onehop.settings import OneHopSettings
from regrade.suites.onehop.trapi import GraphEdge

MISSING_EDGE = "error.trapi.response.knowledge_graph.missing_expected_edge"
MISSING_BINDING = "error.trapi.response.results.missing_bindings"
EMPTY = "error.trapi.response.knowledge_graph.empty"
MESSAGES_PER_CODE = 10


class Judge:
    """Judges each test that shares one reply."""

    def __init__(
        self, response: trapi.Response, version: str, model: Biolink, settings: OneHopSettings
    ) -> None:
        self._response, self._graph = response, response.graph
        self._model, self._settings = model, settings
        if numbers := versions.numbers(version):
            self._legacy = numbers[:2] < (1, 4)
        else:
            self._legacy = any(answer.edge_bindings for answer in response.answers)

    def messages(self, check: Check) -> list[Message]:
        found = self._recovery(check)
        said = {(message.code.partition(".")[2], message.identifier) for message in found}
        rest = (m for m in self._of_graph if (m.code.partition(".")[2], m.identifier) not in said)
        return [*found, *rest]

    @cached_property
    def _of_graph(self) -> list[Message]:
        edges = self._graph.edges.values()
        messages = [each for edge in edges for each in provenance.of_edge(edge, self._legacy)]
        if not self._settings.full_validation:
            # Another edge's fault is worth knowing, but is not this test's.
            messages = [replace(m, code=f"warning.{m.code.partition('.')[2]}") for m in messages]
        elif self._settings.checks_biolink:
            messages += compliance.of_graph(self._graph, self._model)
        return _few(messages)

    def _recovery(self, check: Check) -> list[Message]:
        name = str(check.edge)
        if not self._graph.edges:
            text = f"The reply has no edges. {self._response.complaint}"
            return [Message(EMPTY, name, text.strip())]
        subjects, objects = _ids(check, check.edge.subject_id), _ids(check, check.edge.object_id)
        matches = {
            key: reverse
            for key, edge in self._graph.edges.items()
            if (reverse := self._joins(edge, subjects, check.edge.predicate, objects)) is not None
        }
        if not matches:
            return [Message(MISSING_EDGE, name, f"The knowledge graph lacks {name}.")]
        # A service may hold the edge many times, from many sources. The best of them counts.
        verdicts = [
            _few(self._faults(check, self._graph.edges[key], bound, matches[key]))
            for key, bound in self._supporting(self._bound(check))
            if key in matches
        ]
        if not verdicts:
            text = f"The knowledge graph has {name}, but no result binds it with both its nodes."
            return [Message(MISSING_BINDING, name, text)]
        return min(verdicts, key=lambda found: (sum(m.fails for m in found), len(found)))

    def _joins(
        self, edge: GraphEdge, subjects: set[str], predicate: str, objects: set[str]
    ) -> bool | None:
        """None if the edge does not say so. Otherwise, whether it says so in reverse."""
        for reverse, (start, end) in ((False, (subjects, objects)), (True, (objects, subjects))):
            joined = edge.subject in start and edge.object in end
            if joined and self._model.implies(str(edge.predicate), predicate, reverse):
                return reverse
        return None

    def _bound(self, check: Check) -> Iterator[str]:
        """The edges that results bind between the test's two nodes."""
        raised_subject = check.parent if check.test == "raise_subject_entity" else ""
        raised_object = check.parent if check.test == "raise_object_entity" else ""
        subjects = _ids(check, check.edge.subject_id, raised_subject)
        objects = _ids(check, check.edge.object_id, raised_object)
        ends = ("b", "a") if check.test == "inverse_by_new_subject" else ("a", "b")
        predicate = queries.asked_predicate(check, self._model)
        for answer in self._response.answers:
            starts = subjects.intersection(trapi.bound(answer.node_bindings, ends[0]))
            stops = objects.intersection(trapi.bound(answer.node_bindings, ends[1]))
            if not (starts and stops):
                continue
            for holder in [answer] if self._legacy else answer.analyses or ():
                for key in trapi.bound(holder.edge_bindings, "ab"):
                    edge = self._graph.edges.get(key)
                    if edge and self._joins(edge, subjects, predicate, objects) is not None:
                        yield key

    def _supporting(self, bound: Iterable[str]) -> Iterator[tuple[str, GraphEdge]]:
        """Each bound edge and all in its support graphs, at any depth, with that bound edge."""
        edges, graphs = self._graph.edges, dict(self._response.auxiliary_graphs)
        pending = [(key, edges[key]) for key in dict.fromkeys(bound)]
        while pending:
            key, root = pending.pop()
            yield key, root
            for attribute in edges[key].attributes or ():
                if attribute.attribute_type_id != "biolink:support_graphs":
                    continue
                for name in attribute.values:
                    # Each graph is opened once, so a cycle ends.
                    members = graphs.pop(str(name), trapi.AuxiliaryGraph()).edges
                    pending += [(member, root) for member in members if member in edges]

    def _faults(
        self, check: Check, edge: GraphEdge, bound: GraphEdge, reverse: bool
    ) -> Iterator[Message]:
        ends = (edge.object, edge.subject) if reverse else (edge.subject, edge.object)
        yield from self._node(ends[0], check.edge.subject_category)
        yield from self._node(ends[1], check.edge.object_category)
        yield from self._qualifiers(check, edge, reverse)
        yield from provenance.of_edge(edge, self._legacy)
        yield from provenance.of_edge(bound, self._legacy)
        yield from provenance.of_route(check, edge, bound, self._legacy)

    def _node(self, curie: str, wanted: str) -> Iterator[Message]:
        if curie not in self._graph.nodes:
            text = f"{curie} is not among the knowledge graph's nodes."
            yield Message("error.knowledge_graph.node.id.missing", curie, text)
            return
        categories = self._graph.nodes[curie].categories or []
        if any(self._model.is_a(category, wanted) for category in categories):
            return
        text = f"{curie} is not listed as a {wanted}, but as {', '.join(categories) or 'nothing'}."
        # Every node may list NamedThing, so only its most specific categories tell.
        known = self._model.categories.keys() & categories
        leaves = [each for each in known if not any(self._descends(o, each) for o in known)]
        if any(self._descends(wanted, category) for category in leaves):
            yield Message("warning.knowledge_graph.node.category.imprecise", curie, text)
        else:
            yield Message("error.knowledge_graph.node.category.unexpected", curie, text)

    def _descends(self, term: str, ancestor: str) -> bool:
        return term != ancestor and self._model.is_a(term, ancestor)

    def _qualifiers(self, check: Check, edge: GraphEdge, reverse: bool) -> Iterator[Message]:
        given = queries.swapped(edge.qualifiers or ()) if reverse else edge.qualifiers or []
        for wanted in check.edge.qualifiers:
            kind, value = wanted.qualifier_type_id, wanted.qualifier_value
            values = [
                q.qualifier_value for q in given if self._model.is_a(q.qualifier_type_id, kind)
            ]
            if not any(self._model.is_a(_term(each), _term(value)) for each in values):
                # Another term of an ontology may be a subclass, which Biolink cannot tell.
                unsure = values and ":" in _term(value)
                level = "warning" if unsure else "error"
                text = f"The edge's {kind} is {', '.join(values) or 'missing'}; expected {value}."
                yield Message(f"{level}.knowledge_graph.edge.qualifiers.unexpected", kind, text)


def _term(value: str) -> str:
    """Services write `causes` and `biolink:causes` alike."""
    return value.removeprefix("biolink:")


def _ids(check: Check, *curies: str) -> set[str]:
    return {each for curie in curies if curie for each in (curie, *check.aliases.get(curie, ()))}


def _few(messages: Iterable[Message]) -> list[Message]:
    """A large reply can repeat one fault on every edge."""
    counts: Counter[str] = Counter()
    kept = []
    for message in dict.fromkeys(messages):
        counts[message.code] += 1
        if counts[message.code] <= MESSAGES_PER_CODE:
            kept.append(message)
    return kept
