"""Which trial to evolve next. The constants are those of the SemPipes paper."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sem_tools.search.tree import Node, Tree

EXPLORATION = 0.5
ROOT_CHILDREN, OTHER_CHILDREN = 3, 2
POPULATION = 6
DRAFTS = 2
INSPIRATIONS = 3


@dataclass(frozen=True)
class Choice:
    parent: Node
    inspirations: Sequence[Node] = ()
    remember: bool = True


Policy = Callable[[Tree, np.random.Generator], Choice]


def monte_carlo(tree: Tree, random: np.random.Generator) -> Choice:
    """Descend by upper confidence bounds to a node that has room for another child."""
    node = tree.root
    while len(node.children) >= (ROOT_CHILDREN if node is tree.root else OTHER_CHILDREN):
        finished = [child for child in node.children if child.trial]
        if not finished:
            break
        visits = len(node.subtree())
        node = max(finished, key=lambda child: _upper_bound(child, visits))
    return Choice(node, tree.best(INSPIRATIONS))


def truncation(tree: Tree, random: np.random.Generator) -> Choice:
    """Draw from the best few, in proportion to their utility."""
    population = tree.best(POPULATION)
    weights = np.array([node.utility or 0 for node in population]) + 1e-9
    parent = population[random.choice(len(population), p=weights / weights.sum())]
    return Choice(parent, tree.best(INSPIRATIONS))


def greedy(tree: Tree, random: np.random.Generator) -> Choice:
    """Evolve the best trial, while keeping a few fresh drafts at the root."""
    drafts = [child for child in tree.root.children if not child.children]
    return Choice(tree.root if len(drafts) < DRAFTS else tree.best(1)[0], tree.best(INSPIRATIONS))


def from_scratch(tree: Tree, random: np.random.Generator) -> Choice:
    return Choice(tree.root, remember=False)


POLICIES: dict[str, Policy] = {
    "mcts": monte_carlo,
    "truncation": truncation,
    "greedy": greedy,
    "random": from_scratch,
}


def next_operator(tree: Tree, operators: Sequence[str]) -> str:
    """Each operator once, in graph order; then the one whose steps have paid most."""
    paid = tree.payoffs()
    if untried := [name for name in operators if not paid[name]]:
        return untried[0]
    steps = sum(len(paid[name]) for name in operators)
    return max(operators, key=lambda name: np.mean(paid[name]) + _bonus(steps, len(paid[name])) / 2)


def _upper_bound(node: Node, parent_visits: int) -> float:
    nodes = node.subtree()
    utilities = [n.utility for n in nodes if n.utility is not None]
    return float(np.mean(utilities)) + _bonus(parent_visits, len(nodes))


def _bonus(total: int, own: int) -> float:
    return EXPLORATION * math.sqrt(math.log(total) / own)
