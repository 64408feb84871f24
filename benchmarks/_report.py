"""The tables and the chart of the results of programs.py."""

import statistics

from _contenders import CONTENDERS
from _harness import print_table

SUITES = ("workloads", "classics")
PORTS = [name for name, contender in CONTENDERS.items() if contender.is_port]
OURS = [name for name, contender in CONTENDERS.items() if contender.library == "sot_runtime"]
STARTS = {
    "loading": "Import and decorate, s",
    "first_call": "First call, s",
    "cached_first_call": "First call with a warm cache, s",
}


def ratio_text(ratio):
    return f"{ratio:.{2 if ratio < 3 else 1 if ratio < 100 else 0}f}x"


def entrants(results):
    return [name for name in CONTENDERS if any(name in p["contenders"] for p in results.values())]


def figures(results, contender, key="speedup"):
    """By program, where the contender gave the right answer."""
    cells = {name: program["contenders"].get(contender, {}) for name, program in results.items()}
    return {name: cell[key] for name, cell in cells.items() if key in cell}


def having(results, **wanted):
    return {name: program for name, program in results.items() if wanted.items() <= program.items()}


def summary(ratios, out_of):
    """The count, the geometric mean and the lowest."""
    if not ratios:
        return [f"0 of {out_of}", "", ""]
    worst = min(ratios, key=ratios.get)
    mean = ratio_text(statistics.geometric_mean(ratios.values()))
    return [f"{len(ratios)} of {out_of}", mean, f"{ratio_text(ratios[worst])} (`{worst}`)"]


def print_programs(results):
    def cell_text(cell):
        if "speedup" not in cell:
            return cell.get("status", "")
        notes = [f"{cell[key]} {key}" for key in ("breaks", "fallbacks") if cell.get(key)]
        return ", ".join([ratio_text(cell["speedup"]), *notes])

    names = entrants(results)
    rows = [
        [f"`{name}`", program["kind"], f"{program['plain'] * 1e3:.1f}"]
        + [cell_text(program["contenders"].get(contender, {})) for contender in names]
        for name, program in results.items()
    ]
    titles = ["Program", "Kind", "NumPy, ms", *(CONTENDERS[name].title for name in names)]
    print_table(titles, rows, text_columns=2)


def print_against_numpy(results):
    workloads = having(results, suite="workloads")
    kinds = sorted({program["kind"] for program in workloads.values()})
    groups = {f"workloads, {kind}": having(workloads, kind=kind) for kind in kinds}
    groups |= {suite: having(results, suite=suite) for suite in SUITES}
    rows = [
        [CONTENDERS[ours].title, title, *summary(figures(group, ours), len(group))]
        for ours in OURS
        for title, group in groups.items()
        if ours in entrants(group)
    ]
    print_table(["Against NumPy", "Programs", "Right", "Geometric mean", "Lowest"], rows, 2)


def print_against_peers(results):
    rivals = {CONTENDERS[name].title: [name] for name in CONTENDERS if name not in OURS}
    rivals["the best port"] = PORTS
    rows = []
    for ours in (name for name in entrants(results) if name in OURS):
        for title, peers in rivals.items():
            for suite in SUITES:
                group = having(results, suite=suite)
                entered = sum(not p["contenders"].keys().isdisjoint(peers) for p in group.values())
                theirs = [figures(group, peer) for peer in peers]
                ratios = {
                    name: speedup / best
                    for name, speedup in figures(group, ours).items()
                    if (best := max(speedups.get(name, 0) for speedups in theirs))
                }
                if entered:
                    rows.append([CONTENDERS[ours].title, title, suite, *summary(ratios, entered)])
    print_table(["", "Against", "Programs", "Both right", "Geometric mean", "Lowest"], rows, 3)


def print_first_calls(results):
    names = [name for name in entrants(results) if CONTENDERS[name].has_disk_cache]
    groups = {"all that it runs": results}
    if len(names) > 1:
        shared = set.intersection(*(set(figures(results, name)) for name in names))
        groups["those that both run"] = {name: results[name] for name in shared}
    rows = []
    for title, group in groups.items():
        for name in names:
            if count := len(figures(group, name)):
                times = (figures(group, name, key).values() for key in STARTS)
                medians = (f"{statistics.median(each):.3f}" for each in times)
                rows.append([CONTENDERS[name].title, f"{title} ({count})", *medians])
    print_table(["Median", "Programs", *STARTS.values()], rows, 2)


def print_report(results):
    for suite in SUITES:
        print_programs(having(results, suite=suite))
    print_against_numpy(results)
    print_against_peers(results)
    print_first_calls(results)


def draw_chart(results, file):
    import matplotlib
    from matplotlib.figure import Figure

    ours = figures(results, "sot")
    order = sorted(results, key=lambda name: (results[name]["suite"], ours.get(name, 0)))
    figure = Figure(figsize=(8.5, 1.6 + 0.21 * len(order)), layout="constrained")
    axes = figure.subplots()
    markers = dict(zip(CONTENDERS, "o|sv^Dx", strict=True))
    for index, name in enumerate(CONTENDERS):
        if speedups := figures(results, name):
            axes.plot(
                list(speedups.values()),
                [order.index(program) for program in speedups],
                markers[name],
                color=f"C{index}",
                fillstyle="full" if name == "sot" else "none",
                markersize=8 if name in OURS else 5.5,
                label=CONTENDERS[name].title,
            )
    if classics := len(having(results, suite="classics")):
        axes.axhline(classics - 0.5, color="grey", linewidth=0.8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", ylim=(-0.7, len(order) - 0.3))
    axes.set_xlabel("Speed-up over NumPy (left of the black line is slower)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(order)), order, fontsize=8)
    axes.grid(color="0.92")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sot"}):
        figure.savefig(file, metadata={"Date": None})
