"""The same as `vidrec eval`."""

import sys

from vidrec.cli.main import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
