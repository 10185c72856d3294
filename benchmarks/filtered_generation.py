"""Generates ttbar with and without a filter before the shower, and compares the time, the yields and the shapes.

usage: python benchmarks/filtered_generation.py FILTER.onnx
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.stats import chi2

import hepreco
from hepreco.generate.sample import generate

EVENTS = {"plain": 120_000, "filtered": 400_000}


def main(model, folder):
    generate("tt", 2000, folder / "warm_up.root", event_filter=model)
    seconds = {}
    for seed, (name, n) in enumerate(EVENTS.items(), start=210):
        start = time.perf_counter()
        written = generate(
            "tt", n, folder / f"{name}.root", seed=seed, event_filter=model if name == "filtered" else None
        )
        seconds[name] = time.perf_counter() - start
        print(f"{name}: {n} events, {written} simulated, in {seconds[name]:.0f} s")

    variables = model.card.variables
    analysis = hepreco.Analysis(
        datasets={name: {"files": str(folder / f"{name}.root"), "cross_section": 833.9} for name in EVENTS},
        luminosity=1000,
        models=[],
        regions={"tight": model.card.label.removeprefix("selected and ")},
        observables={f"x_{name}": {"value": v.value, "bins": 5, "range": v.range} for name, v in variables.items()},
    )
    results = hepreco.run(analysis, folder / "out", workers=1, plots=False).datasets
    rate = {}
    for name, dataset in results.items():
        total = dataset.yields.sum()
        rate[name] = total.value**2 / total.variance / seconds[name]
        print(f"{name}: yield {total.value:.0f} +- {total.variance**0.5:.0f} in 1/fb; {rate[name]:.1f} effective/s")
    print(f"speedup by the clock: {rate['filtered'] / rate['plain']:.2f}")
    for name in variables:
        a, b = (dataset.histograms[f"x_{name}"]["tight", "nominal", :] for dataset in results.values())
        used = (a.values() ** 2 > 10 * a.variances()) & (b.values() ** 2 > 10 * b.variances())
        statistic = np.sum((a.values() - b.values())[used] ** 2 / (a.variances() + b.variances())[used])
        print(f"{name}: chi2 {statistic:.1f} for {used.sum()} bins, p = {chi2.sf(statistic, used.sum()):.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(hepreco.Model.load(sys.argv[1]), Path(scratch))
