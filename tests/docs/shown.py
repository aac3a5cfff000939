"""Compares the output that a page shows with what its commands print."""

import re

from tests.docs.blocks import blocks


def steady(text):
    """Without what differs between two runs: folders, hashes, and the random part of a dispatch's id."""
    text = re.sub(r"/\S*/(\w+\.worktrees/)", r"\1", text)
    return re.sub(r"\b[0-9a-f]{8,}\b|(?<=\d-)[0-9a-f]{4}\b", "ID", text)


def shown(page):
    return [steady(block) for block in blocks(page, "text")]
