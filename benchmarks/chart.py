"""Draw docs/speed.svg from the table of speed-ups in docs/performance.md: `python -m benchmarks.chart`."""

import re

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.harness import ROOT

page = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
rows = re.findall(r"^\| ([^|]+) \| ([\d.]+)x \| ([\d.]+)x \| ([^|]+) \|", page, re.MULTILINE)[::-1]
names, means = [f"{job} ({peer})" for job, _, _, peer in rows], [float(row[1]) for row in rows]

mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "minergy"})
figure = Figure((9, 6.2), layout="constrained")
axes = figure.subplots()
axes.barh(names, [mean - 1 for mean in means], left=1, color="#4878a8", label="geometric mean")
axes.plot([float(row[2]) for row in rows], names, "|", color="black", markersize=12, label="worst case")
axes.axvline(1, color="grey", linewidth=1)
axes.set(xscale="log", xlabel="speed beside the peer")
axes.set_xticks(ticks := [0.1, 0.3, 1, 3, 10, 30], [f"{tick}x" for tick in ticks])
axes.legend(loc="upper left")
figure.savefig(ROOT / "docs" / "speed.svg", metadata={"Date": None, "Creator": None})
