"""Measures, prints the tables as Markdown, and draws the chart."""

import argparse
import os
import platform
from importlib.metadata import version

from calling import measure_client
from loads import LOADS
from raw import HERE
from scaling import measure_scaling
from serving import measure_load, measure_start
from waiting import measure_waiting

NAMES = {
    "mcploom": "mcploom",
    "official": "Official SDK",
    "fastmcp": "FastMCP",
    "typescript": "TypeScript SDK",
}
LIBRARIES = list(NAMES)
COLORS = {"official": "#2a6fb0", "fastmcp": "#e08a1e"}
CHART = HERE.parent / "docs" / "speed.svg"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def beside(figures, key):
    """Ours, then each peer's with how many times ours it is."""
    ours = figures["mcploom"][key]
    peers = [figures.get(each, {}).get(key) for each in LIBRARIES[1:]]
    return [f"{ours:,.0f}", *(f"{each:,.0f} ({each / ours:.1f}x)" if each else "" for each in peers)]


def servers():
    heading("Server CPU per request, in µs", "Work", *NAMES.values())
    results = {}
    for load in LOADS:
        for transport in load.transports:
            name = f"{load.name}, {transport.replace('http', 'HTTP')}"
            results[name] = measure_load(load, transport, LIBRARIES)
            row(name, *beside(results[name], "cpu"))
    heading("Latency in µs (p50 / p99), and requests a second", "Work", *NAMES.values())
    for name, figures in results.items():
        if name.startswith(("Small async", "Revision", "5 progress", "With a JWT", "50 conn")):
            shown = "{p50:,.0f} / {p99:,.0f}; {rate:,.0f}"
            row(name, *(shown.format(**figures[each]) if each in figures else "" for each in LIBRARIES))
    draw(results)


def draw(results):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "mcploom", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8, 7), layout="constrained")
    for offset, library in zip((-0.2, 0.2), COLORS, strict=True):
        ratios = [each[library]["cpu"] / each["mcploom"]["cpu"] for each in results.values()]
        places = [index + offset for index in range(len(ratios))]
        widths = [each - 1 for each in ratios]
        bars = axes.barh(places, widths, 0.38, left=1, color=COLORS[library], label=NAMES[library])
        axes.bar_label(bars, [f"{each:.1f}x" for each in ratios], padding=3, fontsize=8)
    axes.set_yticks(range(len(results)), results)
    axes.set(xscale="log", xlim=(1, 500), ylim=(len(results) - 0.4, -0.6))
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200], [f"{each}x" for each in ticks])
    axes.minorticks_off()
    axes.set_title("Server CPU per request, as a multiple of mcploom's", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})


def start():
    heading("Start to the answer of a first call over stdio, and memory then", "", *NAMES.values())
    for tools in (4, 200):
        figures = measure_start(tools, LIBRARIES)
        row(f"{tools} tools, ms", *beside(figures, "start"))
        row(f"{tools} tools, MB", *beside(figures, "memory"))


def clients():
    heading("Client CPU per call, in µs", "Calls in flight", *list(NAMES.values())[:3])
    for transport in ("stdio", "HTTP"):
        for in_flight in (1, 50):
            figures = measure_client(transport.lower(), in_flight, LIBRARIES)
            row(f"{in_flight}, {transport}", *beside(figures, "cpu")[:3])


def waiting():
    heading("What users wait for", "What", "Wall time")
    for cells in measure_waiting():
        row(*cells)


def scaling():
    heading("At ten times the size", "Work", "Usual", "Tenfold")
    for cells in measure_scaling():
        row(*cells)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (servers, start, clients, waiting, scaling)}
    parser = argparse.ArgumentParser(prog="benchmarks/run.py", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="measure this part alone")
    chosen = parser.parse_args().only or parts
    packages = ", ".join(f"{each} {version(each)}" for each in ("mcp", "fastmcp", "uvicorn", "pydantic"))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {packages}")
    for name in chosen:
        parts[name]()
