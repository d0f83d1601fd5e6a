"""The many features that are cheap to screen: formulas, crosses, counts and parts of dates."""

from collections.abc import Sequence
from itertools import combinations, permutations

from sem_tools.features.moments import find_clocks, find_dates
from sem_tools.features.screening import FINALISTS, Screen
from sem_tools.features.values import Values
from sem_tools.programs import templates
from sem_tools.programs.expressions import SIGN_WORDS, Expression, formula
from sem_tools.programs.key_templates import AssembledDate, ClockGap, MomentGap
from sem_tools.programs.templates import DATE_PARTS, Template
from sem_tools.tables.columns import words_of

NUMBERS, KEYS, EXTENDED = 12, 10, 6


def formulas(screen: Screen, numbers: Sequence[str]) -> list[Template]:
    """The best pairs of columns, and the best longer formulas. An id is no quantity, but `users` may be."""
    numbers = [name for name in numbers if words_of(name).split()[-1:] != ["id"]]
    many, few = ([n for n in screen.values.codes if n in numbers[:count]] for count in (NUMBERS, 5))
    pairs = screen.best(_pairs(many), FINALISTS)
    longer = [*_extensions(pairs[:EXTENDED], numbers[:8]), *_two_pairs(few)]
    return [*pairs, *screen.best(longer, FINALISTS // 2)]


def repeated_keys(values: Values, ranked: Sequence[str]) -> list[str]:
    """The leading columns whose values recur. Those with many are kept even if they rank low."""
    most = {n: len(values.X) / (2 if values.is_entity(n) else 10) for n in ranked}
    keys = [n for n in ranked if 1 < values.levels(n) < most[n] and values.kinds[n] != "date"]
    return list(dict.fromkeys([*keys[:KEYS], *filter(values.is_entity, keys[: 3 * KEYS])]))[:14]


def by_keys(values: Values, ranked: Sequence[str], numbers: Sequence[str]) -> list[Template]:
    keys, levels = repeated_keys(values, ranked), values.levels
    entities = [key for key in keys if values.is_entity(key)][:4]

    def pairs(names: Sequence[str]) -> list[tuple[str, ...]]:
        """In the table's order, so that folds propose the same features."""
        return list(combinations([name for name in values.codes if name in names], 2))

    groups = [*((key,) for key in keys if levels(key) > 2), *pairs(entities)]
    return [
        *(templates.TargetMean(by=(key,)) for key in keys if levels(key) > 12),
        *(templates.TargetMean(by=pair) for pair in pairs(keys)),
        *(templates.Frequency(by=(key,)) for key in ranked[:20] if levels(key) > 30),
        *(templates.Frequency(by=pair) for pair in pairs(keys[:7])),
        *(
            templates.GroupGap(column=column, by=by)
            for column in numbers[:6]
            for by in groups
            if levels(column) > 12 and column not in by
        ),
    ]


def by_time(values: Values) -> list[Template]:
    dates, clocks = find_dates(values)[:6], find_clocks(values)[:4]
    found: list[Template] = [ClockGap(end=name) for name in clocks]
    for date in dates:
        if date.column:
            found += [templates.DatePart(column=date.column, part=part) for part in DATE_PARTS]
            continue
        found.append(AssembledDate(moment=date))
        if date.day and date.year:
            found += [AssembledDate(moment=date, part=p) for p in DATE_PARTS if p != "hour"]
    for start, end in combinations(dates, 2):
        if start.column and end.column:
            found.append(templates.DateGap(start=start.column, end=end.column))
        elif not any(_is_zoned(values, each.column) for each in (start, end)):
            found.append(MomentGap(start=start, end=end))
    others = [name for name in values.numbers if name not in clocks and values.levels(name) > 30]
    for first, last in permutations(clocks, 2):
        gap = ClockGap(start=first, end=last)
        if values.numbers_of(gap).median() < 720:  # The other way round is the rest of the day.
            found += [gap, *(gap.model_copy(update={"less": name}) for name in others[:NUMBERS])]
    return found


def _is_zoned(values: Values, column: str | None) -> bool:
    return column is not None and values.X[column].dt.tz is not None


def _pairs(numbers: Sequence[str]) -> list[Expression]:
    return [
        formula(left, sign, right)
        for left, right in combinations(numbers, 2)
        for sign in SIGN_WORDS
    ]


def _extensions(pairs: Sequence[Expression], numbers: Sequence[str]) -> list[Expression]:
    return [
        formula(pair, sign, name)
        for pair in pairs
        for name in numbers
        if name not in pair.operation.columns()
        for sign in SIGN_WORDS
    ]


def _two_pairs(numbers: Sequence[str]) -> list[Expression]:
    """One pair of columns weighed against another, as in a balance or a difference of rates."""
    return [
        formula(left, sign, right)
        for left, right in combinations(_pairs(numbers), 2)
        if left.operation.verb == right.operation.verb
        if set(left.operation.of).isdisjoint(right.operation.of)
        for sign in ("-", "/")
    ]
