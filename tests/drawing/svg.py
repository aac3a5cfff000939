from typing import NamedTuple
from xml.etree import ElementTree


class Element(NamedTuple):
    title: str
    classes: list[str]
    texts: list[str]


def elements(svg, kind=None):
    """What an SVG shows, without the geometry, which depends on fonts and on the version of Graphviz."""
    found = [
        Element(g.findtext("{*}title"), g.get("class").split(), [text.text for text in g.iterfind(".//{*}text")])
        for g in ElementTree.fromstring(svg).iterfind(".//{*}g[@class]")
    ]
    return sorted(e for e in found if "graph" not in e.classes and kind in (None, *e.classes))


def titles(svg, kind):
    return {element.title for element in elements(svg, kind)}
