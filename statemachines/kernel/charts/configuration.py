"""Where an instance of a chart is, and the text under which that is stored: `loud, lit (resume: muted, dark)`."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Generic

from statemachines.kernel.charts.algorithm import Memory, begin
from statemachines.kernel.charts.tree import Node, Tree, clashes
from statemachines.kernel.table import S, Several

_BARE = re.compile(r'[^",:()\s](?:[^",:()]*[^",:()\s])?')
_NAME = re.compile(rf'"(?:[^"\\]|\\.)*"|{_BARE.pattern}')
_NAMES = rf"(?:{_NAME.pattern})(?:, (?:{_NAME.pattern}))*"
_REMEMBERED = re.compile(rf" \(({_NAME.pattern}): ({_NAMES})\)")
_TEXT = re.compile(rf"({_NAMES})((?:{_REMEMBERED.pattern})*)")


class Configuration(Several, Generic[S]):
    """The `state` of a statechart's instance: all the states that are active at once.

    Test for a state at any depth with `in`, as in `"playing" in instance.state`. When only one innermost state is
    active, the configuration also compares equal to that state.
    """

    __slots__ = ("_active", "forgotten", "leaves", "text")

    def __init__(self, active: Collection[Node], memory: Memory, stored: str = "") -> None:
        leaves = sorted(node for node in active if not node.children)
        self._active = frozenset(node.state for node in active)
        self.leaves: tuple[S, ...] = tuple(node.state for node in leaves)
        remembered = {history.name: [node.name for node in memory[history]] for history in sorted(memory)}
        self.text = spell([node.name for node in leaves], remembered)
        self.forgotten = {name: kept for name, kept in names_in(stored)[1].items() if name not in remembered}
        """What history states remembered in the `stored` text that this was read from, but which fits no longer."""

    def __contains__(self, state: object) -> bool:
        return state in self._active

    def __eq__(self, other: object) -> bool:
        return self.text == other.text if isinstance(other, Configuration) else self.leaves == (other,)

    def __hash__(self) -> int:
        return hash(self.leaves[0] if len(self.leaves) == 1 else self.leaves)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<{self.text}>"


def spell(leaves: Iterable[str], remembered: Mapping[str, Sequence[str]]) -> str:
    return _joined(leaves) + "".join(f" ({_joined([name])}: {_joined(kept)})" for name, kept in remembered.items())


def names_in(text: str) -> tuple[list[str], dict[str, list[str]]]:
    """The leaves, and what each history state remembers. Any other text is one name, as a flat machine stores it."""
    if match := _TEXT.fullmatch(text):
        return _split(match[1]), {_split(name)[0]: _split(kept) for name, kept in _REMEMBERED.findall(match[2])}
    return [text], {}


def renamed(text: str, new_names: Mapping[str, str]) -> str:
    """Return a statechart's stored state with some of its states renamed, for use in an upgrade function.

    Args:
        text: The stored state, as the upgrade function received it.
        new_names: The new name for each old one.
    """
    leaves, remembered = ([text], {}) if text in new_names else names_in(text)

    def new(*names: str) -> list[str]:
        return [new_names.get(name, name) for name in names]

    return spell(new(*leaves), {new(name)[0]: new(*kept) for name, kept in remembered.items()})


def read(tree: Tree, text: str, *, upgraded: bool = False) -> tuple[set[Node], Memory]:
    """The active nodes and the memory that `text` stands for. Raises `ValueError` if it does not fit the tree.

    After an upgrade, new children and regions start where they do by default, and a memory that no longer fits is lost.
    """
    names, remembered = names_in(text)
    if text in tree.by_name and not all(name in tree.by_name for name in names):
        names, remembered = [text], {}
    leaves = _nodes(tree, names)
    active = _spanned(tree, leaves)
    if not upgraded and (unplaced := sorted(node for node in active if not node.children and node not in leaves)):
        raise ValueError(f"it is in {_joined(names)}, which says nothing of the children of {unplaced[0].parent}")
    memory = {}
    for name, kept in remembered.items():
        if (history := tree.by_name.get(name)) and history.history:
            try:
                memory[history] = _remembered(tree, history, kept)
            except ValueError:
                if not upgraded:
                    raise ValueError(f"{name} remembers {_joined(kept)}, to which it can no longer lead") from None
    return active, memory


def _nodes(tree: Tree, names: Iterable[str]) -> list[Node]:
    for name in names:
        if name not in tree.by_name or tree.by_name[name].history:
            raise ValueError(f"it is in {name}, which is not one of the states")
    return [*tree.find(names)]


def _spanned(tree: Tree, nodes: Sequence[Node]) -> set[Node]:
    """All that is active once `nodes` are entered."""
    active = begin(tree.root, nodes).active
    parents = [node.parent for node in active if not node.parent.parallel]
    if len(set(parents)) < len(parents):
        raise ValueError(f"it is in {next(clashes(nodes))}")
    return active


def _remembered(tree: Tree, history: Node, names: Iterable[str]) -> tuple[Node, ...]:
    nodes = _nodes(tree, names)
    _spanned(tree, nodes)
    if not all(map(history.parent.holds, nodes)):
        raise ValueError
    return tuple(sorted(nodes))


def _joined(names: Iterable[Any]) -> str:
    return ", ".join(name if _BARE.fullmatch(name) else json.dumps(name, ensure_ascii=False) for name in names)


def _split(text: str) -> list[str]:
    return [json.loads(name) if name.startswith('"') else name for name in _NAME.findall(text)]
