from tests.support.machine import use_cached_programs

use_cached_programs()
