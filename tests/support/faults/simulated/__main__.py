import sys

from tests.support.faults.simulated.command import main

sys.exit(main(sys.argv[1:]))
