import sys

from structured_output.cli import main

sys.exit(main())
