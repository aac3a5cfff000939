"""JSON: reading it into checked records, writing it, and describing it to a model."""

from statemachines.kernel.codec import dumps, loads, pretty
from statemachines.kernel.documents import NOT_EMPTY, Name, Rule, Text, between, dump, load, parse
from statemachines.mcp.schema import schema_of
from statemachines.mcp.tool import described

# fmt: off
__all__ = [
    "NOT_EMPTY", "Name", "Rule", "Text", "between", "described", "dump", "dumps", "load", "loads", "parse",
    "pretty", "schema_of",
]
