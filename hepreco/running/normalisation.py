"""From a dataset's raw sums to expected yields."""

from typing import Any

from hepreco.errors import HeprecoError, UnreadableFileError
from hepreco.report.stored import DatasetResult, Loss, Step
from hepreco.running.plan import Plan


def normalised(plan: Plan, name: str, sums: dict[str, Any], notes: list[str]) -> DatasetResult:
    """Also adds to `notes` what was lost or left out."""
    analysis = plan.analysis
    lost = plan.lost[name] + [Loss(**loss) for loss in sums.get("lost", ())]
    if lost and not sums.get("counts", {}).get("events"):
        raise UnreadableFileError(f"{lost[-1].path}: {lost[-1].cause}; no event of '{name}' can be read")
    cross_section = analysis.cross_section_of(name)
    total = _sum_of_weights(plan, name, sums)
    if cross_section and total <= 0:
        raise HeprecoError(f"dataset '{name}' cannot be normalised: its generator weights add up to {total:g}")
    scale = cross_section * (analysis.luminosity or 1) / total if cross_section else 1.0

    for loss in lost:
        entries = "" if loss.start is None else f"entries {loss.start} to {loss.stop} of "
        notes.append(f"{name}: LOST {entries}{loss.path}: {loss.cause}.")
    if count := sums["counts"]["not_finite"]:
        notes.append(f"{name}: {count} events with NaN or infinite kinematics or weights were left out.")
    for observable, count in sums["values_not_finite"].items():
        if count:
            notes.append(f"{name}: {count} NaN or infinite values of {observable} were left out.")
    return DatasetResult(
        kind=plan.kind(name),
        group=analysis.group_of(name),
        alternative=analysis.datasets[name].alternative,
        cross_section=cross_section,
        sum_of_weights=total,
        scale=scale,
        counts=sums["counts"],
        cutflow={
            cut: Step(events=step["events"], sumw=step["sumw"] * scale, sumw2=step["sumw2"] * scale**2)
            for cut, step in sums["cutflow"].items()
        },
        lost=lost,
        yields=sums["yields"] * scale,
        histograms={key: histogram * scale for key, histogram in sums["histograms"].items()},
        evaluations={
            task: {key: histogram * scale for key, histogram in sums[f"{kind}_performance"].items()}
            for task, kind in (("tops", "top"), ("flavour", "tagger"), ("filter", "filter"))
            if task != "tops" or sums["counts"].get("tops")
        },
        scan={key: histogram * scale for key, histogram in sums["scan"].items()},
        examples={tagger: jets[0] for tagger, jets in sums["example_jets"].items() if jets},
    )


def _sum_of_weights(plan: Plan, name: str, sums: dict[str, Any]) -> float:
    """Always for the events that were read, so that lost ones cost precision but leave the yield right."""
    method = plan.analysis.datasets[name].sum_of_weights
    if isinstance(method, float):
        listed = sum(file.n_events for file in plan.files[name])
        return method * float(sums["counts"]["events"] / listed if listed else 1)
    return float(sums["runs_sum_of_weights" if method == "runs" else "sum_of_weights"])
