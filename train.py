"""The same as `vidrec train`."""

import sys

from vidrec.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
