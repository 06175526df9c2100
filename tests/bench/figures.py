"""A benchmark's result, and the statistics behind it."""

import statistics

RUNS = 5
BODY = ("the quick brown fox jumps over the lazy dog " * 5)[:200]


def row(measure, value, unit, target=""):
    """`target` is a text such as "≤ 0.6"."""
    return {"measure": measure, "value": value, "unit": unit, "target": target}


def is_met(figure):
    sign, _, bound = str(figure["target"] or "").partition(" ")
    if sign not in ("≤", "≥", "<"):
        return None
    limit = float(bound.split()[0].replace(",", ""))
    return {"≤": figure["value"] <= limit, "≥": figure["value"] >= limit, "<": figure["value"] < limit}[sign]


def p50(samples):
    return statistics.median(samples)


def p99(samples):
    return sorted(samples)[int(len(samples) * 0.99) - 1]


async def interleaved(cases, runs=RUNS):
    """Runs each case in turn, `runs` times over, so that a noisy minute hits them all. Gives each case's results."""
    results = {name: [] for name in cases}
    for _ in range(runs):
        for name, case in cases.items():
            results[name].append(await case())
    return results


def across(runs, statistic=None):
    """The median over the runs, of each run's statistic."""
    return statistics.median(map(statistic, runs) if statistic else runs)
