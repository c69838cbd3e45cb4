"""A shell for the manual's lines, with a method for each program that they call.

minergy and the example scripts really run. A line that would install, build or take minutes is held to what it names.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import islice
from pathlib import Path

import pytest
from click.testing import CliRunner

from minergy.ahead.samples import GROUPS
from minergy.cli import main

ROOT = Path(__file__).parents[1]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
SUITES = {path.stem for path in (ROOT / "benchmarks" / "suites").glob("[a-z]*.py")}

_SHOW_TARGET = """
from numba.core.registry import cpu_target
from minergy._jit.cache import cache_folder
print(cache_folder().parent, *cpu_target.target_context.codegen().magic_tuple()[1:], sep=";")
"""


class Shell:
    """Runs lines in the present folder, for the test of `request`."""

    def __init__(self, request):
        self._request = request
        self._scheduler = None  # the address that the page has started one at; nothing ever connects to it
        self._settings = {}  # of a Dockerfile
        self._has_wheel = False

    def script(self, text):
        for command in re.split(r"\n|&&|&$", text.replace("\\\n", " "), flags=re.MULTILINE):
            words = shlex.split(command, comments=True)
            while words and "=" in words[0]:
                _check_setting(words.pop(0).split("=")[0])
            if words:
                getattr(self, f"_{words[0]}")(*words[1:])

    def dockerfile(self, text):
        for line in text.splitlines():
            instruction, rest = line.split(" ", 1)
            {"ENV": self._set, "RUN": self.script}[instruction](rest)

    def _set(self, text):
        """The settings must decide the cache's folder and the whole target. Nothing is compiled under them."""
        self._settings = dict(word.split("=") for word in shlex.split(text))
        environment = os.environ | self._settings | {"PYTHONPATH": os.pathsep.join(sys.path)}
        shown = subprocess.check_output([sys.executable, "-c", _SHOW_TARGET], env=environment, text=True)
        folder, processor, features = shown.rstrip("\n").split(";")
        assert Path(folder) == Path(self._settings["NUMBA_CACHE_DIR"])
        assert (processor, features) == (self._settings["NUMBA_CPU_NAME"], "")

    def _chmod(self, *arguments):
        assert arguments[-1] == self._settings["NUMBA_CACHE_DIR"]

    def _minergy(self, *arguments):
        words = [str(name) for word in arguments for name in (sorted(Path().glob(word)) if "*" in word else [word])]
        for place, word in enumerate(words):
            if "://" in word or word.startswith("--scheduler=") or words[place - 1] == "--scheduler":
                assert word == self._scheduler
                words[place] = self._request.getfixturevalue("cluster").scheduler_address
        with pytest.MonkeyPatch.context() as patch:
            for name, steps in list(GROUPS.items()):  # `compile` takes one step of each, and tests/ahead the others
                patch.setitem(GROUPS, name, lambda steps=steps: islice(steps(), 1))
            result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, f"{words}: {result.stderr}"

    def _dask(self, role, *arguments):
        """Dask's own command reads the line, and the test's cluster stands in for what it would start."""
        command = pytest.importorskip(f"distributed.cli.dask_{role}").main
        given = command.make_context(role, list(arguments)).params
        assert (given["host"], given["dashboard_address"], given["dashboard"]) == ("127.0.0.1", "127.0.0.1:0", False)
        if role == "scheduler":
            self._scheduler = f"tcp://{given['host']}:{given['port']}"
        else:
            assert (given["scheduler"], given["nthreads"]) == (self._scheduler, 1)

    def _napari(self, path):
        """tests/napari/in_window.py follows this line and the steps after it in a real window."""
        assert Path(path).exists()

    def _pip(self, verb, *requirements):
        assert verb == "install"
        for requirement in requirements:
            if ours := re.fullmatch(r"(?:\.|minergy)(?:\[(.*)\])?", requirement):
                assert set(re.findall(r"\w+", ours[1] or "")) <= set(EXTRAS)
            elif requirement == "dist/*.whl":
                assert self._has_wheel
            else:
                assert requirement in EXTRAS["test"]

    def _make(self, *arguments):
        """The targets exist, and so does all that their recipes name."""
        if not shutil.which("make"):
            return
        environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
        recipes = subprocess.check_output(["make", "-n", "-B", *arguments], cwd=ROOT, env=environment, text=True)
        assert all((ROOT / path).exists() for path in re.findall(r" ((?:examples|tests|tools)/\S+)", recipes))
        self._pip("install", *re.findall(r'--editable "(.*)"', recipes))
        for suites in re.findall(r"-m benchmarks(.*)", recipes):
            self._python("-m", "benchmarks", *suites.split())
        self._has_wheel |= "tools/build_wheel.py" in recipes

    def _python(self, first, *arguments):
        if first == "-m":
            assert arguments[0] == "benchmarks"
            assert set(arguments[1:]) <= SUITES
            return
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend((ROOT / first).parent)
            patch.setattr(sys, "argv", [first, *arguments])
            runpy.run_path(str(ROOT / first), run_name="__main__")
        assert Path(arguments[0], f"{Path(first).stem}.jpg").exists()


def _check_setting(name):
    """A variable of the environment is Numba's, or the benchmarks read it."""
    sources = (ROOT / "benchmarks").rglob("*.py")
    assert name.startswith("NUMBA_") or any(f'"{name}"' in path.read_text(encoding="utf-8") for path in sources)
