"""What scripts/vm-test runs. Further arguments go to pytest."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.machine import ROOT
from tests.vm import image, machine


def main():
    if problems := machine.obstacles():
        sys.exit("\n".join(f"vm-test: {problem}" for problem in problems))
    try:
        subprocess.run([ROOT / "scripts" / "setup", "tests"], check=True)
        base = image.base_image()
    except subprocess.CalledProcessError as error:
        sys.exit(f"vm-test: could not prepare the base image: {error}")
    print(f"vm-test: {'using KVM' if machine.kvm_works(base) else 'KVM does not work here; emulating'}")
    journeys = map(str, sorted(Path(__file__).parent.glob("*_journey.py")))
    sys.exit(pytest.main([*journeys, "--verbose", "--exitfirst", "--durations=0", *sys.argv[1:]]))


main()
