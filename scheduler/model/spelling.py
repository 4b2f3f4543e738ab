"""Finds the known name that a user meant, for "did you mean" hints."""

import re
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache

_SEPARATORS = re.compile(r"[-_.]")
_NUMBERING = re.compile(r"\d+[a-z]?|(?<=[-_.])[a-z]$")
_LONGEST = 320


def closest(word: object, known: Iterable[str], similarity: float = 0.6) -> str | None:
    """The most similar known name, as a hint for a word that is certainly wrong."""
    return next(iter(get_close_matches(str(word), known, 1, similarity)), None)


def suggestion(
    word: object, known: Collection[str], join: Callable[[list[str]], str] = ", ".join
) -> str:
    """The end of an error about an unknown name: the closest known one, or else all of them."""
    if meant := closest(word, known):
        return f"; did you mean {meant}?"
    return f"; known: {join(sorted(known))}" if known else ""


def meant_by(word: str, known: Iterable[str]) -> str | None:
    """The known name of which `word` is a typo, for a word that may well be right.

    It allows an edit or two, and takes `node-7` for a sibling of `node-1` rather than a typo.
    """
    from rapidfuzz.distance import OSA  # slow to import, and only files need it

    if len(word) > _LONGEST:
        return None
    bare, numbered = _bare(word), _NUMBERING.sub("0", word)
    allowed = 0 if len(bare) < 3 else 1 if len(bare) < 9 else 2
    near = [
        (edits, name)
        for name in known
        if (edits := OSA.distance(bare, _bare(name), score_cutoff=allowed)) <= allowed
        and _NUMBERING.sub("0", name) != numbered
    ]
    return min(near)[1] if near else None


@lru_cache(maxsize=2**14)
def _bare(word: str) -> str:
    return _SEPARATORS.sub("", word.lower())
