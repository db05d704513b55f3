"""Finds the likeliest way to fit frames together over a sentence. Depth plays no part, so none has to be learned."""

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any

from robust_jax.compositional.frames.frames import HEAD, OUTER, Frame, Kind, Part
from robust_jax.compositional.frames.notations import ASKED, Node

_UNSEEN = 0.5  # added to each frame's count

_Category = tuple[str, bool]  # and whether it has a gap
_Derivation = tuple[Frame, tuple[Any, ...]]  # for each item: a word's position, a derivation, or None for a gap


class FrameGrammar:
    """Scores a frame as log P(frame | its category) + log P(tag | word) - log P(tag), as a generative grammar does."""

    def __init__(self, counts: Mapping[Frame, int]) -> None:
        categories, tags = collections.Counter[_Category](), collections.Counter[str]()
        for frame, count in counts.items():
            categories[_category(frame)] += count + _UNSEEN  # type: ignore[assignment]
            tags[frame.tag] += count + _UNSEEN  # type: ignore[assignment]
        self.tags = sorted({frame.tag for frame in counts if frame.kind != Kind.SENTENCE})
        self._function_words = {item.text for frame in counts for item in frame.items if item.part == Part.WORD}
        self._frames: dict[_Category, list[tuple[Frame, int, float]]] = collections.defaultdict(list)
        for frame, count in counts.items():
            weight = math.log((count + _UNSEEN) / categories[_category(frame)])
            tag = self.tags.index(frame.tag) if frame.kind != Kind.SENTENCE else 0
            self._frames[_category(frame)].append((frame, tag, weight - math.log(tags[frame.tag] / tags.total())))

    def parse(self, words: Sequence[str], symbols: Sequence[str], scores: Sequence[Sequence[float]]) -> Node | None:
        """Returns the sentence's best tree, or None. `scores` are each word's log-probabilities of `tags`."""
        lowered = [*(word.lower() for word in words), None]
        can_head = [*(word not in self._function_words for word in lowered[:-1]), False]
        chart: dict[tuple[_Category, int], dict[int, tuple[float, _Derivation]]] = {}

        def best_by_end(category: _Category, start: int) -> dict[int, tuple[float, _Derivation]]:
            if (category, start) in chart:
                return chart[category, start]
            found = chart[category, start] = {}
            for frame, tag, weight in self._frames.get(category, ()):
                paths: dict[int, tuple[float, tuple[Any, ...]]] = {start: (weight, ())}
                for part, text, filler in frame.items:
                    paths, earlier = {}, paths
                    for cursor, (score, parts) in earlier.items():
                        if part == Part.GAP:
                            paths[cursor] = score, (*parts, None)
                        elif part == Part.WORD:
                            if lowered[cursor] == text:
                                paths[cursor + 1] = score, (*parts, cursor)
                        elif part == Part.HEAD:
                            if can_head[cursor]:
                                paths[cursor + 1] = score + scores[cursor][tag], (*parts, cursor)
                        else:
                            for end, (own, derivation) in best_by_end((part, bool(filler)), cursor).items():
                                if end not in paths or score + own > paths[end][0]:
                                    paths[end] = score + own, (*parts, derivation)
                    if not paths:
                        break
                for end, (score, parts) in paths.items():
                    if end not in found or score > found[end][0]:
                        found[end] = score, (frame, parts)
            return found

        def tree(derivation: _Derivation, outer: Node) -> Node:
            frame, parts = derivation
            head = next(own for item, own in zip(frame.items, parts, strict=True) if item.part == Part.HEAD)
            node = Node(symbols[head], frame.kind == Kind.DEFINITE, position=head)
            nodes, children = {HEAD: node, OUTER: outer}, []
            for item, own in zip(frame.items, parts, strict=True):
                if item.part == Part.GAP:
                    nodes[item.text] = outer._replace(is_gap=True)
                elif item.part in (Part.NOUN, Part.CLAUSE):
                    nodes[item.text] = tree(own, nodes.get(item.filler, outer))
                else:
                    continue
                children.append((item.text, nodes[item.text]))
            return node._replace(children=tuple(children))

        if not (whole := best_by_end((Kind.SENTENCE, False), 0).get(len(words))):
            return None
        return tree(next(own for own in whole[1][1] if isinstance(own, tuple)), Node(ASKED, position=0))


def _category(frame: Frame) -> _Category:
    part = {Kind.SENTENCE: Kind.SENTENCE, Kind.VERB: Part.CLAUSE}.get(Kind(frame.kind), Part.NOUN)
    return part, frame.has_gap
