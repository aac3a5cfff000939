"""Runs a definition file's chart on python-statemachine, by way of SCXML.

That engine loses the document order of states: its reader groups them by tag, its numbering starts again among
siblings, and it asks the active leaves in the order in which they were entered. `Outside` gives it the order back.
"""

from unittest.mock import patch
from xml.etree.ElementTree import Element, SubElement, tostring

from statemachine.engines.sync import SyncEngine
from statemachine.io import load
from statemachine.orderedset import OrderedSet

from statemachines.kernel.table import listed


def name_of(state):
    return state if isinstance(state, str) else state["name"]


def scxml(definition, condition=lambda row: None):
    root = Element("scxml", xmlns="http://www.w3.org/2005/07/scxml", version="1.0")
    root.set("initial", " ".join(listed(definition.get("initial") or name_of(definition["states"][0]))))
    elements = {}

    def add(parent, state):
        table = {"name": state} if isinstance(state, str) else state
        name, initial = table["name"], " ".join(listed(table.get("initial")))
        final = table.get("final") or name in definition.get("final", ())
        tag = "final" if final else next((key for key in ("history", "parallel") if key in table), "state")
        elements[name] = element = SubElement(parent, tag, id=name)
        if tag == "history":
            element.set("type", table["history"])
            SubElement(element, "transition", target=initial or parent.get("initial"))
        elif "children" in table:
            element.set("initial", initial or name_of(table["children"][0]))
        for child in table.get("children") or table.get("parallel") or ():
            add(element, child)

    for state in definition["states"]:
        add(root, state)
    outermost = [element.get("id") for element in root if element.tag != "final"]
    for row in definition["transitions"]:
        for source in outermost if row["source"] == "*" else listed(row["source"]):
            target = source if row["dest"] == "=" else " ".join(listed(row["dest"]))
            given = {"event": row.get("trigger"), "target": target, "cond": condition(row)}
            SubElement(elements[source], "transition", {key: value for key, value in given.items() if value})
    return tostring(root, encoding="unicode"), [*elements]


class Outside:
    """`holds(n)` says whether the guards of the nth row pass."""

    def __init__(self, definition, holds):
        self.left, self.entered, self.holds = [], [], holds
        numbers = {id(row): n for n, row in enumerate(definition["transitions"])}
        text, order = scxml(definition, lambda row: "when" in row and f"machine.model.holds({numbers[id(row)]})")
        chart = load(text, format="scxml", trusted=True)
        for state in chart.states_map.values():
            state.document_order = order.index(state.id)
        with in_document_order():
            self.machine = chart(model=Model(holds), listeners=[self])

    def on_enter_state(self, state):
        self.entered.append(state.id)

    def on_exit_state(self, state):
        self.left.append(state.id)

    def send(self, trigger):
        self.left, self.entered = [], []
        with in_document_order():
            self.machine.send(trigger)

    @property
    def active(self):
        return {state.id for state in self.machine.configuration}


def in_document_order(select=SyncEngine._select_transitions):
    def sorted_first(engine, *arguments):
        engine.sm.configuration = OrderedSet(sorted(engine.sm.configuration, key=lambda state: state.document_order))
        return select(engine, *arguments)

    return patch.object(SyncEngine, "_select_transitions", sorted_first)


class Model:
    def __init__(self, holds):
        self.holds = holds
