"""Turns text into the terms that keyword search compares."""

import functools
import hashlib
import re
import unicodedata
from itertools import chain

from py_rust_stemmers import SnowballStemmer  # type: ignore[import-untyped,unused-ignore]

VERSION = 1
"""Stored terms are made again when this changes."""

# Scripts that put no spaces between words: Thai, kana, Han. Hangul has spaces, but glues particles on.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"  # Indic scripts write vowels as marks, which \w leaves out.
_RUN = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_VOWEL_SIGNS}])+)")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNSEEN = re.compile("[\u00ad\u2060\ufeff]|\x1b\\[[0-9;]*m")  # Soft hyphens, joiners and terminal colours.
_LONGEST = 64
_FILLER = """a about am an and any are as at be been being but by can could did do does for from had has have he her
here him his how i if in into is it its just let ll m may me might must my of on or our please re s shall she should
so some such t than that the their them then there these they this those to us ve very was we were what when where
which while who whom why will with would you your"""
_STOP_WORDS = frozenset(_FILLER.split())
_stem = SnowballStemmer("english").stem_word


def spaced(name: str) -> str:
    """An identifier as words: `getHTTPStatus_code` gives `get HTTP Status code`."""
    return re.sub(r"[\W_]+", " ", _HUMP.sub(" ", name)).strip()


def terms(text: str) -> list[str]:
    """Stems without case or accents, and overlapping pairs of characters for scripts such as Chinese."""
    return list(chain.from_iterable(map(_terms_of, text.split())))


def term_ids(text: str) -> bytes:
    """The terms as little-endian 64-bit numbers below 2**40."""
    return b"".join(map(_ids_of, text.split()))


@functools.lru_cache(100_000)
def _ids_of(piece: str) -> bytes:
    return b"".join(hashlib.blake2s(term.encode(), digest_size=5).digest() + b"\0\0\0" for term in _terms_of(piece))


def _terms_of(piece: str) -> list[str]:
    found = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", _UNSEEN.sub("", piece))):
        if unspaced:
            found += [*unspaced, *map(str.__add__, unspaced, unspaced[1:])]
            continue
        parts = _HUMP.split(word)
        # The whole word stays too, so that `github` finds `GitHub`.
        for part in (word, *parts) if len(parts) > 1 else parts:
            plain = _ACCENT.sub("", unicodedata.normalize("NFD", part[:_LONGEST].casefold()))
            if plain not in _STOP_WORDS:
                found.append(_stem(plain))
    return found
