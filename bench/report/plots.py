"""The plots. Each function draws on an empty figure."""

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from report import links
from report.figures import Figures, number, size
from report.service_tables import TRITON_ROWS

LINK_COLOURS = {1: "#d55e00", 10: "#e69f00", 100: "#0072b2"}


def break_even(f: Figures, figure: Figure) -> None:
    figure.set_size_inches(11, 6.2)
    grid = figure.subplots(len(links.LOCALS), len(links.JOBS), sharex=True, sharey=True)
    for panels, (local, against) in zip(grid, links.LOCALS.items(), strict=True):
        panels[0].set_ylabel(f"Speed-up over\n{against}")
        for axes, job in zip(panels, links.JOBS, strict=True):
            rows = f.rows("break_even", job=job)
            sizes = [row["bytes"] for row in rows]
            measured = [links.speed_up(row, local, None) for row in rows]
            axes.loglog(sizes, measured, "o-", color="black", ms=3.5, label="Loopback, measured")
            for gigabits in links.GIGABITS[::-1]:
                computed = [links.speed_up(row, local, gigabits) for row in rows]
                label = f"{gigabits} Gbit/s, computed"
                axes.loglog(sizes, computed, "--", color=LINK_COLOURS[gigabits], label=label)
            axes.set_xticks(sizes[1::2], map(size, sizes[1::2]))
            axes.xaxis.set_minor_locator(NullLocator())
            axes.yaxis.set_minor_locator(NullLocator())
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axes.grid(color="#dddddd", linewidth=0.5)
    low, high = grid[0][0].get_ylim()
    for axes in grid.flat:
        axes.axhspan(low, 1, color="#f8e3e0", zorder=0)
        axes.axhline(1, color="#555555", linewidth=0.8)
        axes.set_ylim(low, max(high, 10))
    for axes, title in zip(grid[0], links.JOBS.values(), strict=True):
        axes.set_title(title)
    for y, verdict in [(0.93, "The service wins"), (0.03, "The local CPU wins")]:
        grid[0][-1].text(0.04, y, verdict, transform=grid[0][-1].transAxes, style="italic")
    figure.supxlabel("Size of a float32 operand", fontsize="medium")
    handles, labels = grid[0][0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False)


def triton(f: Figures, figure: Figure) -> None:
    figure.set_size_inches(11, 1.9)
    shown = [row for row in TRITON_ROWS if row[1] in ("unary", "large")]
    servers = ["Triton, perf_analyzer", "tensorwire, perf_analyzer", "tensorwire, our client"]
    panels = figure.subplots(1, len(shown), sharey=True)
    for axes, (title, case, field) in zip(panels, shown, strict=True):
        values = [f.best_triton(case, "erfinv")[field]]
        for client in ["perf_analyzer", "load"]:
            values.append(f.value("triton", field, case=case, op="erfinv", peer=client))
        bars = axes.barh(servers, values, color=["#999999", "#56b4e9", "#0072b2"])
        axes.bar_label(bars, list(map(number, values)), padding=3)
        axes.set(title=f"erfinv, {title}", xticks=[], xlim=(0, 1.15 * max(values)))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()


PLOTS = [break_even, triton]
