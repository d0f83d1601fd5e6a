"""Holds the end of a local model's reply to a list of choices, as a schema holds a hosted one's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class AllowedSuffixes:
    """Once a reply has written `marker`, it can only go on with one of `choices`."""

    marker: str
    choices: Sequence[str]


class SuffixLogitsProcessor:
    """A logits processor for transformers, with one `AllowedSuffixes` for each row of a batch.

    `prefix_allowed_tokens_fn` would have to list the whole vocabulary for each free token.
    """

    def __init__(self, suffixes: Sequence[AllowedSuffixes], tokenizer: Any) -> None:
        self._suffixes, self._tokenizer = suffixes, tokenizer
        self._left: dict[int, list[list[int]]] = {}

    def __call__(self, tokens: Any, scores: Any) -> Any:
        for row, suffixes in enumerate(self._suffixes):
            written = tokens[row].tolist()
            if row in self._left:
                self._left[row] = [c[1:] for c in self._left[row] if c[:1] == written[-1:]]
            elif suffixes.choices and self._tokenizer.decode(
                written[-len(suffixes.marker) :]
            ).endswith(suffixes.marker):
                spelled = self._tokenizer(list(suffixes.choices), add_special_tokens=False)
                self._left[row] = [[*c, self._tokenizer.eos_token_id] for c in spelled["input_ids"]]
            if allowed := sorted({choice[0] for choice in self._left.get(row, ()) if choice}):
                kept = scores[row, allowed]
                scores[row] = float("-inf")
                scores[row, allowed] = kept
        return scores
