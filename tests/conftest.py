import pytest

from tests.support.machine import use_cached_programs

use_cached_programs()
pytest.register_assert_rewrite("tests.support.runtime_contract", "tests.support.api_contract")
