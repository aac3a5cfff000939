from enum import Enum, auto

from attrs import evolve, frozen

from statemachines import Lifecycle, Reason, on


class Phase(Enum):
    DRAFT = auto()
    PUBLISHED = auto()


@frozen
class Article:
    words: int


@frozen
class Edit:
    words: int


@frozen
class Publish:
    by: str


def long_enough(article: Article, event: Publish) -> Reason | None:
    if article.words < 300:
        return Reason("too-short", f"{article.words} of 300 words", fix="write more")
    return None


def recount(article: Article, event: Edit) -> Article:
    return evolve(article, words=event.words)


ARTICLE = Lifecycle[Phase, Article, Edit | Publish](
    "article",
    Article,
    initial=Phase.DRAFT,
    final=[Phase.PUBLISHED],
    transitions=[
        on(Edit, Phase.DRAFT, Phase.DRAFT, apply=recount),
        on(Publish, Phase.DRAFT, Phase.PUBLISHED, guards=[long_enough]),
    ],
)

RELEASE = """\
name = "release"
initial = "draft"
final = ["shipped"]
states = ["draft", "staged", "shipped"]
transitions = [
  { trigger = "stage", source = "draft", dest = "staged" },
  { trigger = "ship", source = "staged", dest = "shipped", when = [{ pointer = "/coverage", op = "gte", value = 90 }] },
]
"""
