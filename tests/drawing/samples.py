from itertools import pairwise

from transitions.extensions import HierarchicalMachine

from statemachines import Lifecycle, on
from statemachines.kernel.definition import trigger_type

HOSTILE = [
    'say "hi"',
    "it's",
    "back\\N\\",
    "<b>&amp;</b>",
    "<img src=x>",
    "end; --> [*]",
    "%%{init: {}}%%",
    "direction LR",
    "_a_ *b* `c` $$x$$",
    "#35; a:b:::c",
    "fa:fa-car ]]>",
    "1. item",
    "- item",
    "{ } | <<fork>>",
    "été 日本 🙂",
    "two\nlines",
    "note",
    "State",
    "default",
    "style",
    "class",
    "root_start",
    "constructor",
    "__proto__",
    "node",
    "s1",
    "a-b",
    "a_b",
]
"""Names that mean something to Mermaid, Graphviz, HTML or JavaScript."""


def hostile_machine():
    """Each name is a state and the event that leaves it. The first state also takes each as an internal event."""
    events = {name: trigger_type(name) for name in HOSTILE}
    rows = [on(events[name], name, after) for name, after in pairwise(HOSTILE)]
    rows += [on(events[name], HOSTILE[0], None) for name in HOSTILE[1:]]
    return Lifecycle('"\\', object, initial=HOSTILE[0], final=HOSTILE[-1:], transitions=rows)


def nested_machine():
    brewing = {"name": "brewing", "initial": "heating", "children": ["heating", {"name": "poured", "final": True}]}
    brewing["transitions"] = [["pour", "heating", "poured"]]
    return HierarchicalMachine(
        states=["off", {"name": "on", "initial": "idle", "children": ["idle", brewing]}],
        transitions=[
            ["plug", "off", "on"],
            {"trigger": "brew", "source": "on_idle", "dest": "on_brewing", "conditions": "full", "unless": "dirty"},
            ["spill", "on_brewing_heating", "off"],
            ["beep", "on", None],
            ["unplug", "on", "off"],
        ],
        initial="off",
    )
