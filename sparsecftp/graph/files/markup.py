"""GraphML and GEXF.

Unlike networkx, this applies default values, takes edges and arcs in one graph, knows every
version's namespace, and names the line of a fault.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from sparsecftp.errors import InputError
from sparsecftp.graph.files.cells import error_at, is_number, to_float
from sparsecftp.graph.files.edges import Edges
from sparsecftp.graph.files.records import Edge, Node, distinct_names, from_records

_NUMERIC = {"int", "integer", "long", "short", "byte", "float", "double", "bigdecimal"}


@dataclass(slots=True)
class _Element:
    tag: str
    line: int
    fields: dict[str, str]
    text: str = ""
    children: list["_Element"] = field(default_factory=list)

    def find(self, tag: str) -> list["_Element"]:
        return [child for child in self.children if child.tag == tag]


@dataclass
class _Schema:
    """The declared attributes of nodes or of edges: a name and a type for each id."""

    declared: dict[str, tuple[str, str]] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)

    def declare(self, element: _Element, name: str, kind: str) -> None:
        id_ = element.fields.get("id", "")
        if name in element.fields or "yfiles.type" not in element.fields:
            self.declared[id_] = element.fields.get(name, id_), element.fields.get(kind, "string")
            self.defaults = self.read([(id_, x.text) for x in element.find("default")])

    def read(self, values: list[tuple[str, str]]) -> dict[str, Any]:
        attributes = dict(self.defaults)
        for id_, text in values:
            name, kind = self.declared.get(id_, (id_, "string"))
            if id_ in self.declared or text.strip():
                attributes[name] = _typed(text, kind)
        return attributes


def read_markup(content: bytes) -> Edges:
    """The one graph of a GraphML or GEXF document.

    Nodes take their ids as labels; or their names, where the ids are igraph's n0, n1, …
    """
    root, elements = _parse(content)
    graphs = root.find("graph")
    if root.tag not in ("graphml", "gexf") or len(graphs) != 1:
        raise InputError(
            f"<{root.tag}> holds {len(graphs)} graphs; give a GraphML or GEXF file with one"
        )
    for element in elements.get("hyperedge", [])[:1]:
        raise error_at(element.line, "a hyperedge is not an edge; replace it with edges")
    reader = _graphml if root.tag == "graphml" else _gexf
    nodes, edges = reader(graphs[0], elements)
    names = distinct_names([node.attributes.get("name") for node in nodes])
    counted = all(node.id == f"n{k}" for k, node in enumerate(nodes))
    return from_records(nodes, edges, names if counted else None)


def _graphml(graph: _Element, elements: dict[str, list[_Element]]) -> tuple[list[Node], list[Edge]]:
    schemas = {"node": _Schema(), "edge": _Schema()}
    for key in elements.get("key", []):
        for kind, schema in schemas.items():
            if key.fields.get("for", "all") in (kind, "all"):
                schema.declare(key, "attr.name", "attr.type")

    def described(kind: str) -> Iterator[tuple[_Element, dict[str, Any]]]:
        for element in elements.get(kind, []):
            values = [(data.fields.get("key", ""), data.text) for data in element.find("data")]
            yield element, schemas[kind].read(values)

    default = "true" if graph.fields.get("edgedefault") == "directed" else "false"
    nodes = [Node(x.line, x.fields.get("id"), data) for x, data in described("node")]
    edges = [
        _edge(x, x.fields.get("directed", default) in ("false", "0"), data)
        for x, data in described("edge")
    ]
    return nodes, edges


def _gexf(graph: _Element, elements: dict[str, list[_Element]]) -> tuple[list[Node], list[Edge]]:
    schemas = {"node": _Schema(), "edge": _Schema()}
    for group in graph.find("attributes"):
        for attribute in group.find("attribute"):
            schemas.get(group.fields.get("class", ""), _Schema()).declare(
                attribute, "title", "type"
            )

    def described(kind: str) -> Iterator[tuple[_Element, dict[str, Any]]]:
        for element in elements.get(kind, []):
            values = [x.fields for group in element.find("attvalues") for x in group.children]
            pairs = [(x.get("for", x.get("id", "")), x.get("value", "")) for x in values]
            titles = [schemas[kind].declared.get(id_, [id_])[0].lower() for id_, _ in pairs]
            if titles.count("weight") > 1:
                raise error_at(element.line, "the weight changes over time; export one moment")
            own = {name: x for name in ("label", "weight") if (x := element.fields.get(name))}
            yield element, schemas[kind].read(pairs) | own

    default = graph.fields.get("defaultedgetype", "undirected")
    nodes = [Node(x.line, x.fields.get("id"), data) for x, data in described("node")]
    edges = [
        _edge(x, x.fields.get("type", default) != "directed", data) for x, data in described("edge")
    ]
    return nodes, edges


def _edge(element: _Element, mutual: bool, attributes: dict[str, Any]) -> Edge:
    source, target = element.fields.get("source"), element.fields.get("target")
    return Edge(element.line, source, target, mutual, attributes)


def _typed(text: str, kind: str) -> Any:
    if kind == "boolean":
        return text.strip().lower() in ("true", "1")
    if kind not in _NUMERIC or not is_number(text):
        return text
    value = to_float(text)
    return int(value) if kind not in ("float", "double") and value.is_integer() else value


def _parse(content: bytes) -> tuple[_Element, dict[str, list[_Element]]]:
    """The root, and every element by its tag. Expat fetches no external entity."""
    parser = expat.ParserCreate()
    path = [_Element("", 0, {})]
    elements: dict[str, list[_Element]] = {}

    def start(tag: str, fields: dict[str, str]) -> None:
        element = _Element(tag.rpartition(":")[2], parser.CurrentLineNumber, fields)
        path[-1].children.append(element)
        if path[-1].tag != "data":
            elements.setdefault(element.tag, []).append(element)
        path.append(element)

    def characters(text: str) -> None:
        if path[-1].tag in ("data", "default"):
            path[-1].text += text

    parser.buffer_text = True
    parser.StartElementHandler, parser.CharacterDataHandler = start, characters
    parser.EndElementHandler = lambda _: path.pop()
    try:
        parser.Parse(content.lstrip(), True)
    except expat.ExpatError as error:
        problem = expat.ErrorString(error.code)
        raise error_at(error.lineno, f"the XML is faulty or cut short ({problem})") from None
    except (ValueError, LookupError) as error:
        raise error_at(1, f"the encoding cannot be read ({error}); save as UTF-8") from None
    return path[0].children[0], elements
