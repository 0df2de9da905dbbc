import tomllib

import pytest

from blindfit.machine.files import parse_machine

SMALL = """
name = "small"
wall = { r = [0.6, 1.3, 1.3, 0.6], z = [-0.6, -0.6, 0.6, 0.6] }
plasma_current = { max_current = 500e3 }
toroidal_field = { turns = 100, max_current = 80e3 }
thomson = [{ r = [0.8, 0.95, 1.1], z = 0.0 }]

[[circuits]]
name = "CS"
max_current = 20e3
conductors = [{ r = 0.4, z = 0, width = 0.1, height = 1.2, turns = 200 }]

[[circuits]]
name = "PF1"
max_current = 10e3
conductors = [{ r = 1.5, z = 0.5, width = 0.1, height = 0.1, turns = 20 }]
"""


@pytest.fixture(scope="session")
def machine():
    return parse_machine(tomllib.loads(SMALL), "small")
