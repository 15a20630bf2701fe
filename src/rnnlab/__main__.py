"""The entry point of `python -m rnnlab`."""

import sys

from rnnlab.cli import main

sys.exit(main())
