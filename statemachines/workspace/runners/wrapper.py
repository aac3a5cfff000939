import os
import sys


def main() -> None:
    os.execvp(sys.argv[2], sys.argv[2:])
