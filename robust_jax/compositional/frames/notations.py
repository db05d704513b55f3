"""Reads the three notations of COGS's meanings into one kind of tree, and prints them from it."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from robust_jax.compositional import cogs_graph

ASKED = "?"  # the symbol of what a question asks for
_MODIFIER = "nmod"
_VARIABLE = r"(?:x _ )?\d{1,6}"
_UNARY = re.compile(rf"(\* )?(\S+) \( ({_VARIABLE}) \)")
_BINARY = re.compile(rf"(\S+(?: \. \S+)*) \( ({_VARIABLE}) , ({_VARIABLE}|\S+) \)")


class Node(NamedTuple):
    """Holds a node of a meaning. A noun with a second role recurs there as a gap.

    In its own relative clause a gap is a leaf, and as a controlled subject it keeps its modifiers.
    """

    symbol: str
    definite: bool = False
    children: tuple[tuple[str, "Node"], ...] = ()  # with their roles, in the sentence's order
    position: int = -1  # of its word, once that is known
    is_gap: bool = False

    @property
    def is_verb(self) -> bool:
        return any(not role.startswith(_MODIFIER) for role, _ in self.children)

    @property
    def is_name(self) -> bool:
        return not self.is_verb and not self.definite and (self.symbol == ASKED or self.symbol.istitle())

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += [child for _, child in reversed(node.children)]


class Notation(NamedTuple):
    reader: Callable[[str], Node]
    show: Callable[[Node], str]

    def read(self, form: str) -> Node | None:
        """Returns the form's tree, or None for other text, such as the lambda terms of COGS's primitives."""
        try:
            return self.reader(" ".join(form.split()))
        except (ValueError, LookupError, RecursionError):
            return None


def notation_of(forms: Sequence[str]) -> str:
    """Returns the notation that reads the most of a sample of the forms. A lone word is a variable-free form."""
    sample = forms[:: max(len(forms) // 200, 1)]
    return max(NOTATIONS, key=lambda name: sum(NOTATIONS[name].read(form) is not None for form in sample))


def _read_conjuncts(form: str, roles_name_their_head: bool) -> Node:
    nodes: dict[str, Node] = {}
    edges: dict[str, list[tuple[str, str]]] = {}
    for conjunct in re.split(" ; | AND ", form):
        if unary := _UNARY.fullmatch(conjunct):
            nodes[unary[3]] = Node(unary[2], bool(unary[1]))
        elif (binary := _BINARY.fullmatch(conjunct)) and binary[2].startswith("x") == roles_name_their_head:
            parts = binary[1].split(" . ")
            if roles_name_their_head:
                nodes.setdefault(binary[2], Node(parts.pop(0)))
            edges.setdefault(binary[2], []).append((".".join(parts), binary[3]))
        else:
            raise ValueError(conjunct)
    dependents = {dependent for own in edges.values() for _, dependent in own}
    root = min([*edges, *nodes], key=dependents.__contains__)

    def grown(variable: str) -> Node:
        own = edges.pop(variable, ())
        node = nodes[variable] if re.fullmatch(_VARIABLE, variable) else Node(variable)
        return node._replace(children=tuple((role, grown(dependent)) for role, dependent in own))

    tree = grown(root)
    if edges or nodes.keys() - dependents - {root}:
        raise ValueError("not connected")
    return tree


def _read_variable_free(form: str) -> Node:
    tokens = form.replace(" . ", ".").split()[::-1]

    def took(token: str) -> bool:
        return tokens[-1:] == [token] and bool(tokens.pop())

    def node() -> Node:
        definite, symbol, children = took("*"), tokens.pop(), list[tuple[str, Node]]()
        if took("("):
            while not children or took(","):
                role = tokens.pop()
                if not took("="):
                    raise ValueError(form)
                children.append((role, node()))
            if not took(")"):
                raise ValueError(form)
        return Node(symbol, definite, tuple(children))

    tree = node()
    if tokens:
        raise ValueError(form)
    return tree


def _spoken(tree: Node) -> list[Node]:
    nodes = {node.position: node for node in tree.walk() if not node.is_gap or node.symbol == ASKED}
    return [nodes[position] for position in sorted(nodes)]


def _show_cogs(tree: Node) -> str:
    nodes = _spoken(tree)
    graph = cogs_graph.Graph(
        {node.position: node.symbol for node in nodes if not node.is_name or node.children},
        {node.position: node.definite for node in nodes if not (node.is_name or node.is_verb)},
        [(node.position, role, child.position) for node in nodes for role, child in node.children],
    )
    symbols = {node.position: node.symbol for node in nodes}
    return cogs_graph.show(graph, [symbols.get(position, "") for position in range(max(symbols) + 1)])


def _show_recogs(tree: Node) -> str:
    nouns, conjuncts = list[str](), list[str]()
    for node in _spoken(tree):
        (conjuncts if node.is_verb else nouns).append(f"{'* ' * node.definite}{node.symbol} ( {node.position} )")
        for role, child in node.children:
            conjuncts.append(f"{role.replace('.', ' . ')} ( {node.position} , {child.position} )")
    return " ; ".join(nouns + [" AND ".join(conjuncts)] * bool(conjuncts))


def _show_variable_free(node: Node) -> str:
    each = [f"{role.replace('.', ' . ')} = {_show_variable_free(child)}" for role, child in node.children]
    arguments = " , ".join(each)
    return "* " * node.definite + node.symbol + f" ( {arguments} )" * bool(arguments)


NOTATIONS = {
    "cogs": Notation(lambda form: _read_conjuncts(form, True), _show_cogs),
    "recogs": Notation(lambda form: _read_conjuncts(form, False), _show_recogs),
    "variable_free": Notation(_read_variable_free, _show_variable_free),
}
