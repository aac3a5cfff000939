"""The process behind `statemachines` and `python -m statemachines`."""

import gc
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Start-up makes many objects and no garbage, so collecting during the imports, or at the exit, is time lost.
    gc.set_threshold(100_000)
    from statemachines.cli.main import run

    exit_code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(exit_code)


if __name__ == "__main__":
    main()
