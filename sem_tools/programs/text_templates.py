"""The built-in author's templates for codes, tags and prose."""

from typing import Literal

from sem_tools.programs.templates import Feature, Labelled, Template, slug, text

PLACES = {0: "first", 1: "second", 2: "third", 3: "fourth", -2: "last but one", -1: "last"}


class CodePart(Template):
    kind: Literal["code_part"] = "code_part"
    column: str
    place: Literal[0, 1, 2, 3, -2, -1]
    is_number: bool = False

    def feature(self) -> Feature:
        value, word = f"code_part(df[{text(self.column)}], {self.place})", PLACES[self.place]
        return Feature(
            slug(self.column, word, "part"),
            f"The {word} run of letters or digits in {self.column}, which rows share.",
            f"number({value})" if self.is_number else value,
        )


class CodePrefix(Template):
    kind: Literal["code_prefix"] = "code_prefix"
    column: str
    length: int

    def feature(self) -> Feature:
        return Feature(
            slug(self.column, "first", self.length, "characters"),
            f"The first {self.length} character(s) of {self.column}, which rows share.",
            f"code_prefix(df[{text(self.column)}], {self.length})",
        )


class Tag(Template):
    """Whether a cell lists `tag`; with none, how many it lists."""

    kind: Literal["tag"] = "tag"
    column: str
    separator: str
    tag: str | None = None

    def feature(self) -> Feature:
        cells = f"df[{text(self.column)}], {text(self.separator)}"
        if self.tag is None:
            reason = f"How many tags {self.column} lists."
            return Feature(slug(self.column, "count"), reason, f"count_tags({cells})")
        reason = f"Whether {self.column} lists {self.tag}."
        return Feature(
            slug(self.column, "has", self.tag), reason, f"has_tag({cells}, {text(self.tag)})"
        )


class TagScore(Labelled):
    kind: Literal["tag_score"] = "tag_score"
    column: str
    separator: str

    def feature(self) -> Feature:
        return Feature(
            slug(self.column, self.label or "", "tag_score"),
            f"Points for {self.subject} from each tag in {self.column}, added up.",
            f"tag_score(df[{text(self.column)}], STATE)",
            f"fit_tag_weights(df[{text(self.column)}], {text(self.separator)}, {self.y})",
        )


class MeaningScore(Labelled):
    kind: Literal["meaning_score"] = "meaning_score"
    column: str

    def feature(self) -> Feature:
        vectors = f"embed(df[{text(self.column)}])"
        return Feature(
            slug(self.column, self.label or "", "meaning_score"),
            f"Points for {self.subject} from what {self.column} means, by a pretrained embedding. "
            "It needs torch and transformers.",
            f"vector_score({vectors}, STATE)",
            f"fit_vector_weights({vectors}, {self.y})",
        )
