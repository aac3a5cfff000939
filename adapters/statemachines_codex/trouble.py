"""Why Codex got no answer from its model. Each cause has its own remedy."""

from typing import Any

from statemachines import Reason

_LIMITS = ("usageLimitExceeded", "rateLimitExceeded", "sessionBudgetExceeded")
_AGAIN = "then repeat the command"


def model_fault(error: dict[str, Any]) -> Reason:
    """Codex is signed in, is within its usage limit and its context window, and gets an answer from its model."""
    said, kind = (
        "; ".join(filter(None, [error["message"], error.get("additionalDetails")])),
        error.get("codexErrorInfo"),
    )
    status = next(iter(kind.values())).get("httpStatusCode") if isinstance(kind, dict) else None
    if kind in _LIMITS or str(kind).endswith("SpendLimitExceeded") or status == 429:
        fix = f"wait until it resets, or raise it; {_AGAIN}"
        return Reason("usage-limit", f"Codex is at its usage limit: {said}", fix, retryable=True)
    if kind == "contextWindowExceeded":
        fix = "repeat the command, and Codex compacts the thread first; if it fills again, split the batch"
        return Reason("context-full", f"the thread no longer fits its model's context window: {said}", fix)
    if kind == "unauthorized" or status == 401:
        return Reason("codex-signed-out", f"Codex is not signed in: {said}", "codex login")
    fix = f"check the network and the model in Codex's config.toml; {_AGAIN}"
    return Reason("model-unreachable", f"Codex got no answer from its model: {said}", fix, retryable=True)


def is_offline(error: dict[str, Any]) -> bool:
    """Codex would go on trying for ever. Only the words tell this from a rate limit, whose wait ends."""
    return "waiting for network" in error["message"]
