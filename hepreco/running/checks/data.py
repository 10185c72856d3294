"""Refusing triggers, eras and lists of certified runs that do not fit the files."""

from hepreco.errors import HeprecoError
from hepreco.physics import cms
from hepreco.running.data_quality import certified_runs, triggers_of
from hepreco.running.plan import Plan


def check(plan: Plan) -> None:
    _check_triggers(plan)
    for kind, names in (("data", plan.data), ("simulation", plan.simulation)):
        if names and (without := plan.analysis.eras.keys() - set(map(plan.analysis.era_of, names))):
            raise HeprecoError(f"era '{min(without)}' has no {kind}, but another has, so their sum would mislead")
    for name in plan.data:
        for source, weight in plan.analysis.of_dataset(name).weights.items():
            if name in weight.datasets and name not in map(plan.analysis.group_of, plan.simulation):
                raise HeprecoError(f"weights.{source}.datasets: '{name}' is data, which is never weighted")
        golden_json = plan.analysis.of_dataset(name).golden_json
        if golden_json:
            _check_golden_json(plan, name, golden_json)


def _check_triggers(plan: Plan) -> None:
    analysis = plan.analysis
    stored = {branch for _, file in plan.each_file() for branch in file.branches}
    for name, files in plan.files.items():
        dataset, triggers = analysis.datasets[name], triggers_of(analysis, name)
        for trigger in sorted(triggers - stored):
            raise HeprecoError(f"{files[0].path}: the branch {trigger} is missing, here and in every other file")
        if dataset.data and triggers and not (dataset.triggers or analysis.of_dataset(name).triggers):
            raise HeprecoError(f"dataset '{name}' needs its triggers, as the other primary datasets have theirs")
        # A menu changes between runs of data, but simulation without any of the paths could only come out too low.
        blind = [file for file in files if triggers and file.n_read and not triggers & file.branches]
        is_empty = len(blind) == len(files) and (dataset.triggers or not dataset.data)
        if is_empty or (blind and analysis.cross_section_of(name)):
            raise HeprecoError(
                f"{blind[0].path}: the branch {' or '.join(sorted(triggers))} is missing, so none of its events "
                f"could count towards '{name}'; see triggers"
            )


def _check_golden_json(plan: Plan, name: str, path: str) -> None:
    certified = certified_runs(path)
    runs = {run for file in plan.files[name] for run in file.contents.runs}
    if plan.kind(name) != "data" or not runs:
        return
    covered = {str(cms.year_of_run(run))[:4] for run in certified}
    strangers = [run for run in runs if (year := cms.year_of_run(run)) and year[:4] not in covered]
    if strangers or not runs & certified:
        raise HeprecoError(
            f"{path}: certifies no run like {min(strangers or runs)} of dataset '{name}', so it seems to be for "
            "another period; see golden_json, which each era can have its own of"
        )
