"""The manual is held to the code: its links, its examples, the options of its commands, and the generated reference."""

import ast
import doctest
import inspect
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
import pytest
from PIL import Image

import minergy as mg
from minergy.cli import main
from tests.manual_shell import EXTRAS, ROOT, SUITES, Shell
from tools import reference

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def blocks(page, language):
    return [code for kind, code in FENCE.findall(page.read_text(encoding="utf-8")) if kind == language]


def anchors(page):
    """As GitHub makes them, with a number after a repeated one."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{anchor}-{i}" if i else anchor for anchor, count in counts.items() for i in range(count)}


def test_the_site_builds_with_every_page_and_the_reference(tmp_path):
    pytest.importorskip("mkdocs")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    assert 'id="minimize"' in (tmp_path / "api.html").read_text(encoding="utf-8")


def test_the_reference_covers_every_name_once():
    assert sorted(re.findall(r"^### (.*)", reference.page(), re.MULTILINE)) == mg.__all__
    assert len({name.lower() for name in mg.__all__}) == len(mg.__all__)  # or two would share an anchor


def test_the_reference_keeps_docstrings_as_text():
    assert reference.escaped("2**q <b> _x_ `a * b`\n  <= c") == r"2\*\*q \<b> \_x_ `a * b` <= c"


def test_documented_parameters_exist():
    for name in mg.__all__:
        thing = getattr(mg, name)
        if listed := re.search(r"^Parameters\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(thing), re.MULTILINE | re.DOTALL):
            described = re.findall(r"\w+", " ".join(re.findall(r"^(\S.*?) : ", listed[1], re.MULTILINE)))
            assert set(described) == set(inspect.signature(thing).parameters), name


@every_page
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "x", prose(page))):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


@every_page
def test_examples_use_names_and_arguments_that_exist(page):
    for code in blocks(page, "python") + re.findall(r"`(mg\.[^`\n]*)`", prose(page)):
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("minergy"):
                exec(ast.unparse(node), {})
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "mg":
                assert hasattr(mg, node.attr)
            elif isinstance(node, ast.Call) and re.fullmatch(r"mg\.\w+", ast.unparse(node.func)):
                keywords = {keyword.arg: None for keyword in node.keywords if keyword.arg}
                inspect.signature(getattr(mg, node.func.attr)).bind_partial(*node.args, **keywords)


def check_options(text):
    """Of each line that calls minergy. Returns the number of those lines."""
    calls = re.findall(r"^ *minergy ([a-z-]+) (.*)", text, re.MULTILINE)
    for name, rest in calls:
        command = main.get_command(click.Context(main), name)
        known = {"--help", *(flag for option in command.params for flag in option.opts + option.secondary_opts)}
        assert {word.split("=")[0] for word in shlex.split(rest, comments=True) if re.match(r"--?[a-z]", word)} <= known
    return len(calls)


@every_page
def test_commands_have_the_options_shown(page):
    check_options("\n".join(blocks(page, "sh") + re.findall(r"`([^`\n]*)`", prose(page))))


def test_the_examples_in_the_help_have_the_options_shown():
    context = click.Context(main)
    helps = "\n".join(main.get_command(context, name).help for name in main.list_commands(context))
    assert check_options(helps) > 10


def test_the_readme_and_the_chart_repeat_the_table_of_speeds():
    rows = re.findall(
        r"^\| ([^|]+) \| ([\d.]+x) \| [\d.]+x \| ([^|]+) \|", prose(DOCS / "performance.md"), re.MULTILINE
    )
    claims = re.findall(r"([\d.]+x)(?: \| | against )([^|(\n]*)", prose(ROOT / "README.md"))
    assert len(claims) >= 8
    for claimed, against in claims:
        assert any(speed == claimed and peer in against for _, speed, peer in rows), claimed
    chart = (DOCS / "speed.svg").read_text(encoding="utf-8")
    assert re.findall(r">([^<]+ \([^<]+\))</text>", chart)[::-1] == [f"{job} ({peer})" for job, _, peer in rows]


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", prose(DOCS / "architecture.md"))
    assert len(paths) > 50
    assert not [path for path in paths if not ((ROOT / "src/minergy" / path).exists() or (ROOT / path).exists())]


def test_every_solver_command_and_format_is_described():
    rows = [line for line in prose(DOCS / "solvers.md").splitlines() if line.startswith("| [")]
    for name, solver in mg.SOLVERS.items():
        assert name == "auto" or any(f"`{name}`" in row and f"`{solver.__name__}`" in row for row in rows), name
    for name in main.list_commands(click.Context(main)):
        assert f"minergy {name} " in (DOCS / "command.md").read_text(encoding="utf-8")
    formats = "".join(map(prose, DOCS.glob("*files.md")))
    assert not [suffix for form in mg.FORMATS.values() for suffix in form.suffixes if f"`{suffix}`" not in formats]


@pytest.fixture(scope="module")
def files_of_the_commands(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    photo, strokes = rng.integers(0, 60, (40, 50, 3), dtype=np.uint8), np.zeros((40, 50), int)
    photo[10:30, 15:35] += 120
    strokes[3, 5:45], strokes[20, 20:30] = 1, 2
    photo, strokes = (np.pad(a, [(20, 0), (30, 0), (0, 0)][: a.ndim], "edge") for a in (photo, strokes))
    grey, walls = photo[..., 0], np.zeros(strokes.shape, np.float32)
    walls[:, 40] = 0.9
    scan = rng.integers(0, 60, (30, 30, 20), dtype=np.uint8)
    scan[10:20, 10:20, 5:15] += 120
    images = {
        **dict.fromkeys(["left.png", "noisy.png", "retina.png", "warped-1.png", "warped-2.png"], grey),
        **dict.fromkeys(["intact.png", "tissue.tif"], (strokes != 1).view(np.uint8)),
        **dict.fromkeys(["strokes.png", "nuclei.tif"], strokes),
        "right.png": np.roll(grey, -3, axis=1),
        "blurred.png": grey[25:45, 35:55],
        "softmax.npy": np.stack([1 - grey / 180, grey / 180], axis=-1),
        "membranes.tif": walls,
        "classes.tif": np.stack([1 - walls, walls]),
        "affinities.npy": np.stack([1 - walls] * 4),
        "scan.nii.gz": scan,
        "softmax.nii.gz": scan / 180,
    }
    for name, pixels in images.items():
        mg.write_image(folder / name, pixels)
    Image.fromarray(photo).save(folder / "photo.jpg")
    mg.write(folder / "network.max", mg.Network(mg.Grid(2), capacity=3, source=[5, 0], sink=[0, 4]))
    mg.write(folder / "model.npz", mg.Model(mg.Grid((4, 4)), photo[:4, :4]))
    return folder


@every_page
def test_a_page_runs_from_top_to_bottom(page, files_of_the_commands, request, capsys, tmp_path, monkeypatch):
    """Every fence is run or checked. A `text` fence is what the Python before it prints."""
    namespace, shell = {}, Shell(request)
    monkeypatch.chdir(shutil.copytree(files_of_the_commands, tmp_path / "files"))
    text = page.read_text(encoding="utf-8")
    fences = FENCE.findall(text)
    assert text.count("```") == 2 * len(fences)
    runners = {"sh": shell.script, "dockerfile": shell.dockerfile, "dimacs": solve_dimacs}
    while fences:
        language, code = fences.pop(0)
        if language != "python":
            runners[language](code)
            capsys.readouterr()
            continue
        shown = fences.pop(0)[1] if fences and fences[0][0] == "text" else ""
        if "import torch" not in code or find_spec("torch"):  # only CI installs it
            exec(compile(code, page, "exec"), namespace)
            assert capsys.readouterr().out == shown


def solve_dimacs(text):
    Path("shown.max").write_text(text)
    assert mg.read("shown.max").solve().value == 3


@every_page
def test_extras_suites_and_targets_in_the_prose_exist(page, request):
    text, shell = page.read_text(encoding="utf-8"), Shell(request)
    assert set(re.findall(r"extra `(\w+)`", text) + re.findall(r'"\.\[(\w+)\]"', text)) <= set(EXTRAS)
    assert set(re.findall(r"suites? `(\w+)`", text) + re.findall(r"x \|.* `(\w+)` \|$", text, re.MULTILINE)) <= SUITES
    for line in re.findall(r"`((?:\w+=\S+ )*(?:make|pip|python -m benchmarks)\b[^`]*)`", prose(page)):
        shell.script(line.replace("\n", " "))


def test_docstring_examples_give_what_they_show():
    runner, finder = doctest.DocTestRunner(), doctest.DocTestFinder()
    for name in mg.__all__:
        if callable(thing := inspect.unwrap(getattr(mg, name))):
            for example in finder.find(thing, name, sys.modules[thing.__module__]):
                runner.run(example)
    assert runner.tries > 50
    assert not runner.failures
