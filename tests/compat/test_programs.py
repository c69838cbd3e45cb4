import importlib
import inspect
import json
import subprocess
import sys

import pytest

from tests.compat import programs

COUNTS = {"maxflow_tutorial": 2, "maxflow_calls": 60, "maxflow_steps": 6, "gco_examples": 2, "gco_calls": 24}


@pytest.mark.parametrize(("name", "count"), COUNTS.items())
def test_a_program_gives_the_same_under_both_imports(name, count):
    package = name.split("_")[0]
    pytest.importorskip(package)
    command = [sys.executable, programs.__file__, name, str(count)]
    theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120).stdout)
    ours = programs.transcripts(name, importlib.import_module(f"minergy.compat.{package}"), count)
    for seed in range(count):
        assert ours[seed] == theirs[seed], seed


def parameters(function):
    return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", ["maxflow", "maxflow.fastmin", "gco", "gco.pygco"])
def test_every_public_name_has_the_same_parameters(name):
    original, ours = pytest.importorskip(name), importlib.import_module(f"minergy.compat.{name}")
    public = [key for key, value in vars(original).items() if callable(value) and not key.startswith("_")]
    own = [key for key in public if getattr(original, key).__module__.startswith(name.split(".")[0])]
    assert len(own) >= 5
    for key in own:
        pairs = [(getattr(ours, key), theirs := getattr(original, key))]
        if inspect.isclass(theirs):
            pairs = [(getattr(pairs[0][0], m), f) for m, f in vars(theirs).items() if not m.startswith("_")]
        for mine, other in pairs:
            assert parameters(mine) == parameters(other), other
