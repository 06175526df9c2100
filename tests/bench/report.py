"""The benchmark's table and plot."""

from tests.bench.figures import is_met

_VERDICTS = {True: "met", False: "**missed**", None: ""}


def table(rows):
    lines = ["| Measure | Figure | Target | |", "|---|--:|--:|---|"]
    for each in rows:
        figure = f"{each['value']:,.0f}" if each["value"] >= 100 else f"{each['value']:.3g}"
        lines.append(f"| {each['measure']} | {figure} {each['unit']} | {each['target']} | {_VERDICTS[is_met(each)]} |")
    return "\n".join(lines) + "\n"


def plot(rows, path):
    """Each figure as a share of what its target allows, so that one line divides met from missed."""
    from matplotlib.figure import Figure

    judged = [each for each in rows if is_met(each) is not None][::-1]
    figure = Figure(figsize=(9, 1 + 0.26 * len(judged)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2f7d5d" if is_met(each) else "#c2452d" for each in judged]
    axes.barh([each["measure"] for each in judged], [_share(each) for each in judged], color=colours)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlabel="Share of the target's allowance (shorter is better)", ymargin=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


def _share(each):
    sign, bound = each["target"].split()[:2]
    limit = float(bound.replace(",", ""))
    return limit / each["value"] if sign == "≥" else each["value"] / limit
