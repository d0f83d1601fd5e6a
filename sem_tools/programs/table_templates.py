"""The built-in author's templates for joins and for mending cells, and those of stored programs for side tables."""

from typing import Literal

from pydantic import FiniteFloat

from sem_tools.programs.templates import Feature, Template, slug, text, texts

Statistic = Literal["count", "sum", "mean", "min", "max", "nunique", "first", "last", "mode"]


class FromSideTable(Template):
    table: str
    on: tuple[tuple[str, str], ...]
    column: str | None = None
    statistic: Statistic = "count"

    @property
    def arguments(self) -> str:
        keys = ", ".join(f"{text(left)}: {text(right)}" for left, right in self.on)
        column = text(self.column) if self.column else None
        return f"df, tables[{text(self.table)}], {{{keys}}}, {column}, {text(self.statistic)}"

    @property
    def what(self) -> str:
        return f"The {self.statistic} of {self.column or 'rows'} in {self.table}"


class Aggregate(FromSideTable):
    kind: Literal["aggregate"] = "aggregate"

    def feature(self) -> Feature:
        name = slug(self.table, self.column or "", self.statistic)
        return Feature(
            name, f"{self.what}, over the rows with this key.", f"aggregate({self.arguments})"
        )


class Window(FromSideTable):
    kind: Literal["window"] = "window"
    at: str
    time: str
    length: FiniteFloat | None = None
    unit: str = ""
    """What `length` counts, for the reason."""

    def feature(self) -> Feature:
        span = "" if self.length is None else f"{self.length:g}"
        when = f"at={text(self.at)}, time={text(self.time)}, length={self.length!r}"
        back = f"{span} {self.unit}" if self.unit else span
        return Feature(
            slug(self.table, self.column or "", self.statistic, span or "so_far"),
            f"{self.what} before the row's time" + (f", looking back {back}." if span else "."),
            f"as_of_window({self.arguments}, {when})",
        )


class Fill(Template):
    kind: Literal["fill"] = "fill"
    column: str
    inputs: tuple[str, ...]
    existing_only: bool

    def feature(self) -> Feature:
        arguments = f"{text(self.column)}, {texts(self.inputs)}, existing_only={self.existing_only}"
        reason = f"Missing {self.column} is predicted from the rows that have it."
        return Feature(
            self.column, reason, "fill(df, STATE)", f"fit_filler(df, {arguments})", in_place=True
        )


class Reviewed(Template):
    """Mends a column. `accept` and `reject` hold the rules and ids that a review decided on."""

    column: str
    accept: tuple[str, ...] = ()
    reject: tuple[str, ...] = ()

    @property
    def decisions(self) -> str:
        given = {"accept": self.accept, "reject": self.reject}
        return "".join(f", {name}={texts(names)}" for name, names in given.items() if names)


class Repair(Reviewed):
    kind: Literal["repair"] = "repair"

    def feature(self) -> Feature:
        reason = "Set to the clear majority of rows that must agree with it, or of near spellings."
        learned = f"fit_repairs(df, {text(self.column)}{self.decisions})"
        return Feature(self.column, reason, "repair(df, STATE)", learned, in_place=True)


class Canonical(Reviewed):
    kind: Literal["canonical"] = "canonical"

    def feature(self) -> Feature:
        cells = f"df[{text(self.column)}]"
        reason = "Variants in case, punctuation or spelling take their commonest form."
        return Feature(
            self.column,
            reason,
            f"canonical({cells}, STATE)",
            f"fit_canonical({cells}{self.decisions})",
            in_place=True,
        )


class Matched(Template):
    """One column of a fuzzy join."""

    kind: Literal["matched"] = "matched"
    table: str
    on: tuple[tuple[str, str], ...]
    one_to_one: bool
    name: str

    def feature(self) -> Feature:
        keys = ", ".join(f"{text(left)}: {text(right)}" for left, right in self.on)
        right = f"tables[{text(self.table)}]"
        pairs = f"similar_pairs(df, {right}, {{{keys}}})"
        return Feature(
            self.name,
            f"From the row of {self.table} with the most similar text.",
            f"matched[{text(self.name)}]",
            shared=f"pairs = {pairs}\n    matched = attach_matches(df, {right}, pairs, "
            f'pairs["similarity"], 0.3, {text(self.table)}, {self.one_to_one})',
            in_place=True,
        )
