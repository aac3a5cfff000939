"""Two documents side by side, as a patch."""

from difflib import unified_diff


def difference(old_name: str, old: bytes, new_name: str, new: bytes) -> str:
    if b"\0" in old or b"\0" in new:
        return f"{old_name} and {new_name} {'are the same' if old == new else 'differ'}, and are not UTF-8 text\n"
    before, after = (content.decode(errors="replace").splitlines() for content in (old, new))
    return "".join(f"{line}\n" for line in unified_diff(before, after, f"a/{old_name}", f"b/{new_name}", lineterm=""))
