import argparse
import sys

from tests.support.parity.demos import runner

parser = argparse.ArgumentParser(description=runner.__doc__)
runner.add_arguments(parser)
sys.exit(runner.run(parser.parse_args()))
