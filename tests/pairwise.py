"""Choose few cases, such that every pair of levels of two factors is in one of them.

A case maps each factor to one of its levels. A pair is a frozenset of two (factor, level) items.
"""

import random
from itertools import combinations, product

ATTEMPTS = 8  # candidates for each case, of which the one with the most new pairs is kept


def pairs_in(case):
    return {frozenset(pair) for pair in combinations(case.items(), 2)}


def all_pairs(factors):
    """In a fixed order, those of the factors with the most levels first."""
    names = sorted(factors, key=lambda name: -len(factors[name]))
    return [
        frozenset(zip(two, levels, strict=True))
        for two in combinations(names, 2)
        for levels in product(*(factors[name] for name in two))
    ]


def choose_cases(factors, refused, seed):
    """The cases that should run, and those that hold a pair of `refused`.

    A refused case shows nothing about its other pairs, so it covers only the pair that it was made
    for. It is made only if no case that runs can hold that pair.
    """
    draw, pairs = random.Random(seed), all_pairs(factors)
    uncovered, running, refusing = set(pairs), [], []

    def cost(held):
        return len(held & refused), -len(held & uncovered)

    def complete(pair):
        case = dict(sorted(pair, key=str))
        for name in draw.sample(list(factors), len(factors)):
            if name not in case:
                levels = draw.sample(list(factors[name]), len(factors[name]))
                case[name] = min(
                    levels, key=lambda v: cost({frozenset([(name, v), i]) for i in case.items()})
                )
        return {name: case[name] for name in factors}

    for pair in pairs:
        if pair in uncovered:
            candidates = [complete(pair) for _ in range(ATTEMPTS)]
            case = min(candidates, key=lambda each: cost(pairs_in(each)))
            is_refused = bool(pairs_in(case) & refused)
            (refusing if is_refused else running).append(case)
            uncovered -= {pair} if is_refused else pairs_in(case)
    return running, refusing


def runnable_pairs(factors, refused):
    """Every pair that is in some case with no refused pair, found by exhaustive search."""

    def can_complete(case):
        if pairs_in(case) & refused:
            return False
        name = next((name for name in constrained if name not in case), None)
        return name is None or any(can_complete(case | {name: level}) for level in factors[name])

    named = {name for pair in refused for name, _ in pair}
    constrained = [name for name in factors if name in named]
    return {pair for pair in all_pairs(factors) if can_complete(dict(pair))}
