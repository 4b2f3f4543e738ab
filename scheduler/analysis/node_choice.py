"""Resolves the node names and label selectors given on a command line."""

from scheduler.analysis import phrases
from scheduler.cluster.node_table import NodeTable
from scheduler.errors import InputError
from scheduler.model.migration import BETA_ZONE
from scheduler.model.node import Node
from scheduler.model.node_rules import ZONE
from scheduler.model.selector_syntax import read_selector


def named(text: str, nodes: NodeTable) -> str:
    name = text.removeprefix("node/").removeprefix("nodes/")
    if name not in nodes.row_of:
        raise InputError(f"there is no node {name}{phrases.hint(name, nodes.row_of)}")
    return name


def selected(text: str, nodes: NodeTable) -> list[str]:
    """The names of the matching nodes. No match is an error, because it is usually a typo."""
    selector = read_selector(text)
    names = [node.name for node in nodes.records if selector.matches(node.labels)]
    if not names or not selector.requirements:
        labels = {f"{key}={value}" for node in nodes.records for key, value in node.labels.items()}
        raise InputError(f"no node has the labels {text!r}{phrases.hint(text, sorted(labels))}")
    return names


def named_or_selected(text: str, nodes: NodeTable) -> list[str]:
    is_label = any(each in text for each in "=!( ") or not nodes.label(text).empty
    return selected(text, nodes) if is_label and text not in nodes.row_of else [named(text, nodes)]


def zone_of(node: Node | None) -> str:
    return node.labels.get(ZONE, node.labels.get(BETA_ZONE, "")) if node else ""
