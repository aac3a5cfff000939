"""Learns from a check's test runners how each test ended.

`launch` copies `injected/` into the job's folder of reports, and aims PYTHONPATH, NODE_OPTIONS and PATH at the
copy. Whichever runner then starts, behind whatever wrappers, is joined by a reporter. The reporter takes those
settings out of the environment again, so the tests see none of this, and a runner that they start is not counted.
All reporters write one format, which `gathering` reads.
"""
