"""GML: nested lists of keys and values. Unlike networkx, this takes repeats and bare ids."""

import html
import re
from typing import Any

from sparsecftp.errors import InputError
from sparsecftp.graph.files.cells import error_at, is_number, to_float
from sparsecftp.graph.files.edges import Edges
from sparsecftp.graph.files.records import Edge, Node, distinct_names, from_records

OPENING = re.compile(rb"(?:^|[\"\d][ \t])[ \t]*graph\s*\[", re.MULTILINE | re.IGNORECASE)

# A key with its value or with the [ that opens its list; or a ], a comment, or a stray word.
_TOKEN = re.compile(r'(\s*)(?:([A-Za-z_][\w.-]*+)(\s*)(\[|"[^"]*"|[^\s\[\]"]+)|(#.*|\]|\S+))')

_Record = tuple[str, int, dict[str, str]]


def read_gml(text: bytes) -> Edges:
    """The graph. Nodes take their labels, or else names, if all differ, and else their ids."""
    try:
        records = _records(text.decode())
    except UnicodeDecodeError as error:
        line = text.count(b"\n", 0, error.start) + 1
        raise error_at(line, "the text is not UTF-8; save the file as UTF-8") from None
    graphs = [fields for kind, _, fields in records if kind == "graph"]
    if len(graphs) != 1:
        raise InputError(f"the file has {len(graphs)} lists 'graph [ … ]'; give it one")
    mutual = _take(graphs[0], "directed") != "1"
    nodes, edges, labels, names = [], [], [], []
    for kind, line, fields in records:
        if kind == "node":
            labels.append(_take(fields, "label"))
            names.append(_text(fields["name"]) if "name" in fields else None)  # as igraph has it
            nodes.append(Node(line, _take(fields, "id"), _typed(fields)))
        elif kind == "edge":
            source, target = _take(fields, "source"), _take(fields, "target")
            edges.append(Edge(line, source, target, mutual, _typed(fields)))
    if usable := distinct_names(labels):
        return from_records(nodes, edges, usable)
    for node, label in zip(nodes, labels, strict=True):
        if label is not None:
            node.attributes["label"] = label
    return from_records(nodes, edges, distinct_names(names))


def _records(text: str) -> list[_Record]:
    """The kind, line and plain fields of the graph, and of the lists directly inside it."""
    records, line = [], 1
    open_lists: list[_Record] = [("", 1, {})]
    for match in _TOKEN.finditer(text):
        before, key, between, value, other = match.groups()
        line += before.count("\n")
        if value == "[":
            open_lists.append((key.lower(), line, {}))
        elif key:
            open_lists[-1][2][key] = value
        elif other == "]" and len(open_lists) > 1:
            if len(open_lists) <= 3 and open_lists[1][0] == "graph":
                records.append(open_lists[-1])
            open_lists.pop()
        elif not other.startswith("#"):
            raise error_at(line, f"{other!r} is not a key with a value; the file may be cut short")
        if key:
            line += between.count("\n") + value.count("\n")
    if len(open_lists) > 1:
        raise error_at(line, f"the file is cut short inside the list '{open_lists[-1][0]} ['")
    return records


def _take(fields: dict[str, str], key: str) -> str | None:
    value = fields.pop(key, None)
    return None if value is None else _text(value)


def _text(value: str) -> str:
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), value.strip('"'))


def _typed(fields: dict[str, str]) -> dict[str, Any]:
    return {key: _value(value) for key, value in fields.items()}


def _value(value: str) -> Any:
    if re.fullmatch(r"[-+]?[0-9]{1,18}", value):
        return int(value)
    return to_float(value) if is_number(value) or value.lower() == "nan" else _text(value)
