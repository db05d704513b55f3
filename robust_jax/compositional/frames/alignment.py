"""Finds the word of each node. No notation's variable numbers are read, as only some of them are positions."""

import collections
import difflib
import itertools
from collections.abc import Iterator, Mapping, Sequence

from robust_jax.compositional.frames.notations import ASKED, Node

_TRIES_PER_WORD = 50  # repeated nouns make the search branch


def learn_lemmas(sentences: Sequence[list[str]], trees: Sequence[Node | None]) -> dict[str, str]:
    """Maps words to symbols spelt otherwise. In each pair, a symbol goes to the word that predicts it best."""
    rows = [
        ({*words}, {node.symbol for node in tree.walk()}) for words, tree in zip(sentences, trees, strict=True) if tree
    ]
    loose = [(sorted(words - symbols), sorted(symbols - words - {ASKED})) for words, symbols in rows]
    alone = collections.Counter(word for words, _ in loose for word in words)
    together = collections.Counter(pair for row in loose for pair in itertools.product(*row))
    strengths = {
        (word, symbol): count / alone[word] + difflib.SequenceMatcher(None, word, symbol).ratio()
        for (word, symbol), count in together.items()
        if 2 * count > alone[word]
    }
    links = collections.Counter(
        max((strengths.get((word, symbol), 0), word, symbol) for word in words)
        for words, symbols in loose
        if words
        for symbol in symbols
    )
    return {word: symbol for strength, word, symbol in sorted(links) if strength}


def align(tree: Node, words: list[str], lemmas: Mapping[str, str]) -> Node | None:
    """Returns the tree with positions and gaps. A verb follows its first argument; a noun precedes its modifiers."""
    symbols = {node.symbol for node in tree.walk()} - {ASKED}
    named = ((position, word if word in symbols else lemmas.get(word)) for position, word in enumerate(words))
    spoken = [(position, symbol) for position, symbol in named if symbol in symbols]
    tries = itertools.count()

    def place(node: Node, cursor: int, fillers: tuple[Node, ...]) -> Iterator[tuple[Node, int]]:
        if next(tries) > _TRIES_PER_WORD * len(words):
            return
        yield from grow(node._replace(children=()), node, cursor, fillers)
        # A notation with variables does not repeat a noun's modifiers, and the variable-free one does.
        fitting = (one for one in fillers if one[:2] == node[:2] and (not node.children or _shape(one) == _shape(node)))
        yield from ((one._replace(is_gap=True), cursor) for one in fitting)

    def grow(placed: Node, node: Node, cursor: int, fillers: tuple[Node, ...]) -> Iterator[tuple[Node, int]]:
        done = len(placed.children)
        if placed.position < 0 and done == node.is_verb:
            if cursor == len(spoken) or spoken[cursor][1] != node.symbol:
                return
            placed, cursor = placed._replace(position=spoken[cursor][0]), cursor + 1
        if done == len(node.children):
            yield placed, cursor
            return
        role, child = node.children[done]
        if not child.is_verb:
            visible = fillers if node.is_verb else ()
        elif node.is_verb:
            visible = (*fillers[:1], *(first for _, first in placed.children[:1]))
        else:
            visible = (placed._replace(children=()),)
        for own, after in place(child, cursor, visible):
            yield from grow(placed._replace(children=(*placed.children, (role, own))), node, after, fillers)

    try:
        return next((one for one, end in place(tree, 0, (Node(ASKED, position=0),)) if end == len(spoken)), None)
    except RecursionError:
        return None


def _shape(tree: Node) -> list[tuple[str, bool, list[str]]]:
    return [(node.symbol, node.definite, [role for role, _ in node.children]) for node in tree.walk()]
