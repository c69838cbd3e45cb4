from pathlib import Path

import pytest

import minergy as mg


@pytest.mark.parametrize("thing", ["photo.jpg", Path("photo.jpg"), {0: 1}, len])
def test_what_is_no_array_is_named_by_its_type(thing):
    with pytest.raises(mg.InputError, match=f"image is a {type(thing).__name__}; it must hold real numbers"):
        mg.segment(thing, box=(0, 0, 1, 1))
