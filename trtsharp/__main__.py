"""`python -m trtsharp`."""

import sys

from trtsharp._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
