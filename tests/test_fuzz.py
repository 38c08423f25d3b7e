"""The fuzz targets hold on their seeds, so that they keep up with the parsers. `make fuzz` does the searching."""

import pytest

from fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_on_its_seeds(name):
    check, seeds = TARGETS[name]
    assert seeds
    for seed in (b"", *seeds):
        check(seed)
