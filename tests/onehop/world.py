"""A small Translator on loopback: registry, files, look-up services and TRAPI services."""

import asyncio
import json
from collections import defaultdict
from contextlib import contextmanager

from aiohttp import web

from regrade.demo.server import serving

DRUG, DISEASE = "CHEBI:6801", "MONDO:0005148"
EDGE = {
    "subject_category": "biolink:SmallMolecule",
    "object_category": "biolink:Disease",
    "predicate": "biolink:treats",
    "subject_id": DRUG,
    "object_id": DISEASE,
}
PARENTS = {
    DRUG: "CHEBI:53662",
    "CHEBI:53662": "CHEBI:24431",
    DISEASE: "MONDO:0005015",
    "MONDO:0005015": "MONDO:0000001",
}
# Asks far less than TRAPI's own, which the tests that need it take from the real files.
SCHEMA = {
    "info": {"x-trapi": {"version": "1.5.0"}},
    "components": {"schemas": {"Response": {"properties": {"logs": {"type": "array"}}}}},
}
SCHEMA_TAGS = ("v1.3.0", "v1.4.2", "v1.5.0", "v1.6.0-beta", "v1.9.0", "v1.10.0", "v2.0.0-beta")


def source(name, role="aggregator", **more):
    return {"resource_id": f"infores:{name}", "resource_role": f"{role}_knowledge_source", **more}


def reply(edge=EDGE, ends="ab", through=("kp1",)):
    """A TRAPI 1.5 reply that holds just this edge."""
    subject, target = edge["subject_id"], edge["object_id"]
    found = {"subject": subject, "predicate": edge["predicate"], "object": target}
    found["sources"] = [source("ctd", "primary"), *map(source, through)]
    if "qualifiers" in edge:
        found["qualifiers"] = edge["qualifiers"]
    nodes = {
        subject: {"categories": [edge["subject_category"]], "attributes": []},
        target: {"categories": [edge["object_category"]], "attributes": []},
    }
    result = {
        "node_bindings": {
            end: [{"id": curie, "attributes": []}]
            for end, curie in zip(ends, (subject, target), strict=True)
        },
        "analyses": [
            {"resource_id": "infores:x", "edge_bindings": {"ab": [{"id": "e", "attributes": []}]}}
        ],
    }
    graph = {"nodes": nodes, "edges": {"e": found}}
    return {"message": {"knowledge_graph": graph, "results": [result]}, "schema_version": "1.5.0"}


def pinned(query):
    """The name and id of the query's node that has one."""
    nodes = query["message"]["query_graph"]["nodes"]
    return next((name, node["ids"][0]) for name, node in nodes.items() if "ids" in node)


def holding(edges, through=("kp1",), parents=PARENTS):
    """A service that answers every query about one of the edges' ends, or its parent."""
    by_end = {}
    for edge in edges:
        for tag, side in (("subject_id", "a"), ("object_id", "b")):
            by_end[edge[tag]] = by_end[parents.get(edge[tag])] = (edge, side)

    def answer(query):
        name, curie = pinned(query)
        if curie not in by_end:
            return {"message": {"results": []}, "schema_version": "1.5.0"}
        edge, side = by_end[curie]
        return reply(edge, "ab" if name == side else "ba", through)

    return answer


class World:
    """`routes` maps a path to a reply, or to a function of the request's JSON that gives one.

    A number is a status, and text is where to redirect.
    """

    def __init__(self):
        self.url = ""
        self.parents, self.cliques, self.hits = dict(PARENTS), [], []
        self.delays = defaultdict(float)
        self.asked, self.requests = defaultdict(list), []
        self.routes = {
            "/ontology": self._ancestors,
            "/normalizer": self._equivalents,
            "/registry": lambda _: {"total": len(self.hits), "hits": self.hits},
            **{f"/schemas/{tag}": SCHEMA for tag in SCHEMA_TAGS},
        }

    @property
    def lookups(self):
        return [
            f"--ontology_url={self.url}/ontology",
            f"--normalizer_url={self.url}/normalizer",
            f"--trapi_schema_url={self.url}/schemas/{{tag}}",
            f"--biolink_url={self.url}/biolink/{{tag}}/biolink-model.yaml",
        ]

    def publish(self, path, content):
        self.routes[path] = content
        return self.url + path

    def release(self, version, model):
        """Publish a Biolink release, and return its path."""
        path = f"/biolink/v{version}/biolink-model.yaml"
        self.routes[path] = model
        return path

    def declare(self, name, biolink_version):
        """Have a registered service declare a Biolink release."""
        (hit,) = [hit for hit in self.hits if hit["info"]["title"] == name]
        hit["info"]["x-translator"]["biolink-version"] = biolink_version

    def service(self, name, answer):
        self.routes[f"/{name}/query"] = answer
        self.routes[f"/{name}/meta_knowledge_graph"] = {"nodes": {}, "edges": []}
        return f"{self.url}/{name}"

    def register(self, name, location, servers, component="KP", version="1.5.0"):
        translator = {"component": component, "infores": f"infores:{name}"}
        trapi = {"version": version, "test_data_location": location}
        self.hits.append(
            {
                "servers": [{"url": url, "x-maturity": maturity} for maturity, url in servers],
                "info": {"title": name, "x-translator": translator, "x-trapi": trapi},
            }
        )

    def kp(self, name, edges=(EDGE,), **tags):
        location = self.publish(f"/{name}.json", {"edges": edges, **tags})
        url = self.service(name, holding(edges, [name]))
        self.register(name, location, [("production", url)])

    def ara(self, name, kps, through=None):
        location = self.publish(f"/{name}.json", {"KPs": [f"infores:{kp}" for kp in kps]})
        url = self.service(name, holding([EDGE], through or [*kps, name]))
        self.register(name, location, [("production", url)], "ARA")

    async def handle(self, request):
        body = await request.read()
        payload = json.loads(body) if body else dict(request.query)
        self.asked[request.path].append(payload)
        self.requests.append(request)
        await asyncio.sleep(self.delays[request.path])
        answer = self.routes.get(request.path, 404)
        if callable(answer):
            answer = answer(payload)
        if isinstance(answer, str):
            return web.Response(status=301, headers={"Location": answer})
        if isinstance(answer, int):
            return web.Response(status=answer, text="No.")
        return web.Response(body=answer) if isinstance(answer, bytes) else web.json_response(answer)

    def _ancestors(self, query):
        lineage = [pinned(query)[1]]
        while lineage[-1] in self.parents:
            lineage.append(self.parents[lineage[-1]])
        results = [{"node_bindings": {"b": [{"id": each}]}} for each in [*lineage, "BFO:0000001"]]
        return {"message": {"results": results}}

    def _equivalents(self, request):
        known = {
            curie: {
                "id": {"identifier": clique[0]},
                "equivalent_identifiers": [{"identifier": each} for each in clique],
            }
            for clique in self.cliques
            for curie in clique
        }
        return {curie: known.get(curie) for curie in request["curies"]}


@contextmanager
def running():
    world = World()
    with serving(world.handle) as world.url:
        yield world
