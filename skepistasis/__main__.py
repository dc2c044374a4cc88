"""``python -m skepistasis``."""

import sys

from skepistasis.cli import main

sys.exit(main())
