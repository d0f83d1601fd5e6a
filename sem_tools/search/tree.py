"""A study's trials as a tree, with every score mapped to a utility from 0 to 1."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sem_tools.trials.trial import BASELINE, Trial, comparable_gains


@dataclass
class Node:
    trial: Trial | None
    """None for a step that is planned and has no outcome yet."""
    operator: str | None
    utility: float | None = None
    parent: "Node | None" = None
    children: "list[Node]" = field(default_factory=list)

    def subtree(self) -> "list[Node]":
        nodes = [self]
        for node in nodes:
            nodes.extend(node.children)
        return nodes


class Tree:
    """Min-max scaling makes every policy right for losses and for negative scores alike."""

    def __init__(self, trials: Sequence[Trial], seconds_cost: float = 0.0) -> None:
        trials = [trial for trial in trials if not trial.is_pooled]
        sound, plain = [t for t in trials if t.status != "failed"], comparable_gains(trials)
        gains = {t.id: plain[t.id] - seconds_cost * t.seconds for t in sound}
        # One ruinous trial must not flatten the differences among the good ones.
        high = max(gains.values())
        low = max(min(gains.values()), gains[BASELINE] - (high - gains[BASELINE] or float("inf")))
        self.nodes: dict[int, Node] = {}
        for trial in sound:
            utility = max(0.0, gains[trial.id] - low) / (high - low) if high > low else 0.5
            self.nodes[trial.id] = self._grown(trial.parent, Node(trial, trial.step, utility))
        self.root = self.nodes[BASELINE]
        self._failures = [trial.step for trial in trials if trial.status == "failed"]

    def plan(self, parent: int, operator: str) -> None:
        """Count a step that is under way, so that the next choice goes elsewhere."""
        self._grown(parent, Node(None, operator))

    def best(self, count: int) -> list[Node]:
        finished = [n for n in self.nodes.values() if n.trial and n.trial.status != "pruned"]
        return sorted(finished, key=lambda node: -(node.utility or 0))[:count]

    def payoffs(self) -> dict[str, list[float]]:
        """For each operator, how much each of its steps improved on its parent."""
        paid: dict[str, list[float]] = defaultdict(list)
        for node in self.root.subtree():
            if node.operator and node.parent:
                paid[node.operator].append(
                    max(0.0, (node.utility or 0) - (node.parent.utility or 0))
                )
        for operator in filter(None, self._failures):
            paid[operator].append(0.0)
        return paid

    def _grown(self, parent: int | None, node: Node) -> Node:
        if parent is not None:
            node.parent = self.nodes.get(parent) or self.nodes[BASELINE]
            node.parent.children.append(node)
        return node
