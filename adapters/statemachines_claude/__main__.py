"""`python -m statemachines_claude` is `statemachines claude hook`, without the search of the entry points."""

import gc
import sys

if __name__ == "__main__":
    gc.disable()  # it answers one event and exits
    from statemachines_claude.hook import answer

    exit_code = answer()
    gc.freeze()
    sys.exit(exit_code)
