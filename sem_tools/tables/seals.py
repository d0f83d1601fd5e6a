"""Which rows of a table are kept for verdicts, and which an author has been shown.

A table has one seal for each way of splitting it, fixed on first use and independent of any seed,
so that a new study cannot reshuffle rows into view. A row that was ever shown judges nothing,
whichever of the workspace's tables showed it.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from sem_tools.caching import Memo
from sem_tools.errors import InputError
from sem_tools.storage import Storage
from sem_tools.tables.frames import copy_groups
from sem_tools.tables.overlap import (
    Hashes,
    Sketch,
    cell_hashes,
    content_digest,
    partner_columns,
    shared_rows,
    sketch,
)
from sem_tools.tables.splits import Splitter
from sem_tools.tables.table import Table

SEALED_ONE_IN = 4
SEAL_SEED = 20270101
AT_RANDOM: dict[str, object] = {"group": None}

_overlaps: Memo[np.ndarray | None] = Memo(256)


class Seals:
    """`load` gives the workspace's other tables by id."""

    def __init__(self, storage: Storage, table: Table, load: Callable[[str], Table]) -> None:
        self._storage, self._table, self._load = storage, table, load
        self._root, self._rows = table.record.root, len(table.frame)

    def sealed(self, splitter: Callable[[], Splitter], split: dict[str, object]) -> np.ndarray:
        """The mask of rows held back under the split with this description, drawn on first use."""
        if (name := json.dumps(split)) not in self._storage.seals(self._root):
            self._storage.add_seal(self._root, name, _pack(self._drawn(splitter())))
        return _unpack(self._storage.seals(self._root)[name], np.arange(self._rows))

    def at_random(self) -> Splitter:
        return Splitter(units=copy_groups(self._table.frame))

    def opened(self) -> np.ndarray:
        masks = [_unpack(self._storage.opened(root), places) for root, places in self._relatives()]
        return np.any(masks, axis=0)

    def open(self, mask: np.ndarray) -> None:
        with self._storage.transaction():
            earlier = _unpack(self._storage.opened(self._root), np.arange(self._rows))
            self._storage.put_opened(self._root, _pack(mask | earlier))

    def open_unsealed(self) -> np.ndarray:
        """Open and return the rows that can be shown without spoiling any seal of the table."""
        if not np.any([places >= 0 for _, _, places in self._seals()], axis=0).all():
            self.sealed(self.at_random, AT_RANDOM)
        visible = self.opened() | ~np.any([mask for _, mask, _ in self._seals()], axis=0)
        self.open(visible)
        return visible

    def judging(self) -> np.ndarray:
        """The rows that a study with a target, of this table or another, still has to judge on."""
        roots, kept = set(self._storage.roots_with_targets()), np.zeros(self._rows, dtype=bool)
        for _, mask, _ in self._seals(roots):
            kept |= mask
        return kept & ~self.opened()

    def content(self, label: str) -> str:
        return content_digest(self._hashes, self._table.frame[label])

    def _drawn(self, splitter: Splitter) -> np.ndarray:
        mask = splitter.held_back(self._rows, SEALED_ONE_IN, SEAL_SEED)
        if not splitter.is_random:
            return mask
        # Rows that are under a random seal already keep their side, as far as their group can.
        for split, earlier, places in reversed(list(self._seals())):
            if "group" in split:
                mask = np.where(places >= 0, earlier, mask)
        units = splitter.units if splitter.groups is None else splitter.groups
        if units is None:
            return mask
        _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
        kept = mask[firsts][units]
        is_usable = 0.5 < SEALED_ONE_IN * kept[firsts].mean() < 1.5
        return kept if is_usable else splitter.held_back(self._rows, SEALED_ONE_IN, SEAL_SEED)

    def _seals(
        self, roots: set[str] | None = None
    ) -> Iterator[tuple[dict[str, object], np.ndarray, np.ndarray]]:
        """Each seal that covers rows of this table: its split, its mask and the rows' places."""
        for root, places in self._relatives():
            if roots is None or root in roots:
                for split, mask in self._storage.seals(root).items():
                    yield json.loads(split), _unpack(mask, places), places

    def _relatives(self) -> Iterator[tuple[str, np.ndarray]]:
        """This table and those that share rows with it, with each row's place there."""
        yield self._root, np.arange(self._rows)
        for root in self._storage.roots_with_masks():
            if root != self._root:
                with suppress(InputError):  # No copy of that table was kept.
                    places = _overlaps.get((self._table.id, root), partial(self._places_in, root))
                    if places is not None:
                        yield root, places

    def _places_in(self, root: str) -> np.ndarray | None:
        if (stored := self._storage.fact(root, "sketch")) is None:
            stored = json.dumps(sketch(cell_hashes(self._load(root).frame)))
            self._storage.add_fact(root, "sketch", stored)
        if not (partners := partner_columns(self._sketch, json.loads(stored))):
            return None
        return shared_rows(self._hashes, cell_hashes(self._load(root).frame), partners)

    @cached_property
    def _hashes(self) -> Hashes:
        return cell_hashes(self._table.frame)

    @cached_property
    def _sketch(self) -> Sketch:
        return sketch(self._hashes)


def _pack(mask: np.ndarray) -> bytes:
    return np.packbits(mask).tobytes()


def _unpack(packed: bytes | None, places: np.ndarray) -> np.ndarray:
    if packed is None:
        return np.zeros(len(places), dtype=bool)
    return np.unpackbits(np.frombuffer(packed, np.uint8))[places].astype(bool) & (places >= 0)
