"""Tells whether one text could be a slip for another. None of these tests is proof by itself."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd

WORD_PATTERN = r"[^\W\d_]+"
CONSONANT = "[b-df-hj-np-tv-xz]"
NUMBER_PATTERN = r"\d+(?:[.,]\d+)*"


def vocabulary(values: Sequence[str]) -> dict[str, bool]:
    """Each word, and whether another is one letter away. Among such codes, nearness says nothing."""
    words = set(re.findall(WORD_PATTERN, " ".join(values)))
    blanks = {w: [f"{w[:at]}_{w[at + 1 :]}" for at in range(min(len(w), 40))] for w in words}
    fits = Counter(blank for some in blanks.values() for blank in some)
    return {word: any(fits[blank] > 1 for blank in some) for word, some in blanks.items()}


def is_typo(text: str, target: str, words: Mapping[str, bool], loosely: bool = False) -> bool:
    """Whether a few scattered keystrokes turn `target` into a text with a word not among `words`.

    A changed number, an affix (Niger, Nigeria) or a one-letter mark (Plan B) makes another value.
    """
    from rapidfuzz.distance import OSA, Levenshtein

    digits, wanted = (re.findall(r"\d", each) for each in (text, target))
    lost, left, added = len(wanted) - len(digits), iter(wanted), len(text) - len(target)
    if not all(digit in left for digit in digits) or (lost and added):
        return False
    if abs(added) > 2 or target in text or text in target:
        return False
    own, meant = (set(re.findall(WORD_PATTERN, each)) for each in (text, target))
    if not any(lost or len(word) >= (2 if loosely else 3) for word in own if word not in words):
        return False
    if meant - own and all(words[word] for word in meant - own):
        return False
    # Words that both have do not make the others any nearer.
    touched = sum(len(word) + 1 for word in target.split() if word not in text.split())
    if OSA.distance(text, target) - lost / 2 > max(1, (touched - 1) * (0.4 if loosely else 0.25)):
        return False
    edits = [edit for edit in Levenshtein.opcodes(text, target) if edit.tag != "equal"]
    return all(edit.src_end - edit.src_start <= max(2, lost) for edit in edits)


def is_garbled(text: str, target: str) -> bool:
    """Whether `text` piles up consonants as `target` does not: Portlnd, but never Cortland."""
    own, meant = (
        max(map(len, re.findall(f"{CONSONANT}+", each.lower())), default=0)
        for each in (text, target)
    )
    return own > max(3, meant) and not re.search(r"\d", text)


def shapes_of(texts: pd.Series) -> pd.Series:
    plain = texts.astype(object)  # Arrow's patterns know ASCII letters only.
    return plain.str.replace(WORD_PATTERN, "a", regex=True).str.replace(r"\d+", "0", regex=True)


def is_other_notation(text: str, target: str) -> bool:
    """Whether a time, a date or a phone number has the same parts, written in another way."""
    parts, wanted = (re.findall(NUMBER_PATTERN, each) for each in (text, target))
    letters, wanted_letters = ("".join(re.findall(WORD_PATTERN, t)).lower() for t in (text, target))
    return (
        len(target) >= 7
        and len(wanted) >= 2
        and parts[: len(wanted)] == wanted
        and letters[:1] == wanted_letters[:1]
        and not target[0].isalpha()
        and target not in text
    )
