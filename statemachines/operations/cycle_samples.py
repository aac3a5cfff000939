"""A sample of each document that `statemachines cycle` takes, for `--help`."""

FACTS = """\
{"authorityClear": true, "acceptanceClear": true, "reversible": true,
 "formalAcceptance": true, "externalEffect": false, "longRunning": false}"""

LISTING = """\
{"complete": true, "unreadableHosts": [], "threads": [
  {"threadId": "t-1", "targetRoot": "/project", "title": "", "tag": "cer-01-E1-1"}]}"""

CHARTER = """\
{"name": "Rename the flag", "controller": "c-1", "targetRoot": "/project",
 "listing": {"complete": true, "threads": []},
 "anchor": {"outcome": "--dry is --dry-run everywhere", "exclusions": ["behaviour changes"]},
 "multiBatch": true, "highRisk": false, "repairBudget": 2,
 "preflight": {
  "endpoint": {"mark": "confirmed", "statement": "no --dry is left", "source": "the user"},
  "sources": {"mark": "confirmed", "statement": "docs/cli.md", "source": "the user"},
  "boundary": {"mark": "confirmed", "statement": "the parser first", "source": "src/cli.py"},
  "permissions": {"mark": "safe inference", "statement": "no commits",
                  "counterfactual": "the files would be the same"},
  "acceptance": {"mark": "confirmed", "statement": "pytest passes", "source": "tox.ini"}}}"""

HELLO = """\
{"threadId": "t-1", "role": "E1", "targetRoot": "/project", "returnTarget": "c-1",
 "title": "E1:01｜Rename the flag", "zeroWrite": true}"""

READBACK = """\
{"writer": "stopped", "workspace": "changed", "evidence": "no turn or command runs; git status"}"""

CHOICE = """\
{"threadId": "t-1", "readbacks": {
  "t-1": {"writer": "running", "workspace": "unchanged", "evidence": "its history"},
  "t-2": {"writer": "stopped", "workspace": "unchanged", "evidence": "it answered STOP_ZERO_WRITE"}}}"""

ORDER = """\
{"role": "E1", "payload": {
  "objective": "Rename it in the parser", "allowedScope": ["src/"],
  "acceptance": ["pytest passes"], "stopConditions": ["a test outside src/ fails"],
  "purpose": "work", "input": {"source": "clean_baseline"},
  "pre_dispatch_evidence": {
   "outcome_anchor": "the user's request", "condition": "--dry is --dry-run everywhere",
   "expected_difference": "the parser takes --dry-run", "lane": "mainline_outcome",
   "truth_source": {"owner": "docs/cli.md", "consumer": "scripts",
                    "effect": "names the flag", "counterexample": "--dry still parses"},
   "sources_read": ["docs/cli.md"], "drift_conclusion": "first batch"}}}"""

SIGN = """\
{"kind": "receipt", "messageId": "batch-5d41402abc4b2a76b9719d91", "detail": "in the thread's history"}"""

PUSH = """\
{"threadId": "t-1", "type": "RESULT_READY", "batchId": "b1", "payloadDigest": "DIGEST",
 "result": {"summary": "renamed; pytest passes"}}"""

DISPOSITION = """\
{"accepted_as": "working_candidate", "authority_effect": "none",
 "progress_effect": "accepted_outcome_delta", "permitted_next_use": ["the manual's update"],
 "acceptance_blockers": [], "worker_regressions": [], "unmet_conditions": [],
 "bundle": {"dispatch": {"batchId": "b1", "payloadDigest": "DIGEST"},
            "result": {"batchId": "b1", "payloadDigest": "DIGEST"},
            "ack": {"batchId": "b1", "payloadDigest": "DIGEST"},
            "delivery_state": "confirmed_delivered"}}"""

CHECKPOINT = """\
{"servesAnchor": true, "expectedDifference": "the manual says --dry-run", "mainlineReplaced": false}"""

ANCHOR = """\
{"outcome": "--dry stays as an alias", "authority": "the user", "difference": "old scripts must run"}"""

CLOSURE = """\
{"writerClosed": true,
 "readback": {"writer": "stopped", "workspace": "changed", "evidence": "no turn or command runs"}}"""

TIDYING = """\
{"titles": {"c-1": "🚀 C:01✓｜Rename the flag", "t-1": "E1:01✓｜Rename the flag"}, "archived": []}"""
