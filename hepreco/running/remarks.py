"""What a run tells its user before it starts: the cuts and choices that it applies, and what the files lack."""

from collections import Counter
from collections.abc import Iterable, Iterator

from hepreco.physics import truth
from hepreco.physics.choices import NONE
from hepreco.physics.object_cuts import Cuts
from hepreco.physics.selection import NAMES, Selection
from hepreco.running.data_quality import triggers_of
from hepreco.running.plan import Plan
from hepreco.running.survey import HEAD, Survey


def applied(plan: Plan) -> list[str]:
    """One sentence for each cut and choice, naming the datasets unless it holds for all."""
    holders: dict[str, dict[str, None]] = {}
    for name, file in plan.each_file():
        for sentence in (*file.remarks, *_selection(plan.selections[name, file.path]), *_dataset(plan, name)):
            holders.setdefault(sentence, {})[name] = None
    sentences = [
        sentence if len(names) == len(plan.files) else f"{', '.join(names)}: {sentence}"
        for sentence, names in holders.items()
    ]
    if plan.analysis.has_regions:
        sentences += [f"Region {name}: {region.cut}." for name, region in plan.analysis.regions.items()]
    return sentences


def _selection(selection: Selection) -> Iterator[str]:
    if selection.needs_jets or selection.object_cuts:
        kinds = {NAMES[source]: cuts for source, cuts in selection.collections.items()} | selection.others
        yield f"Objects: {'; '.join(f'{name} {_object_cuts(cuts)}' for name, cuts in kinds.items())}."
    if selection.btag != NONE:
        year = f", taking the files to be of {selection.year}" if selection.year else ""
        yield f"b-tags: Jet_{selection.btag} >= {selection.btag_threshold:g}{year}."
    if selection.met != NONE:
        yield f"Missing momentum: {selection.met}."
    cuts = "; ".join(selection.event_cut_names()) or "none"
    yield f"Event cuts: {cuts}" + (
        "." if selection.has_event_cuts else " (the default, as you wrote no cut or region)."
    )


def _object_cuts(cuts: Cuts) -> str:
    parts = [f"from {cuts.min_pt:g} GeV within |eta| {cuts.max_eta:g}"]
    if cuts.ID_FIELDS and not cuts.identify:
        parts.append("not identified")
    if cuts.cut is not None:
        parts.append(f"with {cuts.cut}")
    return ", ".join(parts)


def _dataset(plan: Plan, name: str) -> Iterator[str]:
    analysis = plan.analysis.of_dataset(name)
    dataset, files = analysis.datasets[name], plan.files[name]
    if (n_read := sum(file.n_read for file in files)) < (n_events := sum(file.n_events for file in files)):
        yield f"Only the listed entries are read, {n_read / n_events:.1%} of the files."
    if analysis.golden_json and plan.kind(name) == "data":
        yield f"Certified luminosity: {analysis.golden_json.rpartition('/')[2]}."
    if triggers := triggers_of(analysis, name):
        yield f"Trigger: {' or '.join(sorted(triggers))}."
    if filters := plan.filters(name):
        yield f"Event filters: {', '.join(filters)}."
    if analysis.jet_corrections:
        yield "Jets are corrected anew from their raw momenta, and MET with them."
    weights = "the signs of the generator weights" if dataset.generator_weights == "sign" else "the generator weights"
    if dataset.data:
        yield "Each event counts once."
    elif analysis.cross_section_of(name):
        yield f"Events carry {weights}, normalised to the cross-section and {analysis.luminosity or 1:g}/pb."
    elif dataset.alternative:
        yield f"Events carry {weights}, normalised to the nominal sample's sum."
    else:
        yield f"Events carry {weights}, and are not normalised."


def notes(plan: Plan) -> Iterator[str]:
    analysis = plan.analysis
    for name, files in plan.files.items():
        triggers = triggers_of(analysis, name)
        lacks = Counter(lack for file in files for lack in _lacks(file, plan.selections[name, file.path], triggers))
        for lack, count in lacks.items():
            yield f"{name}: {lack}" + (f" ({count} of {len(files)} files)." if count < len(files) else ".")
        needs_jets = plan.selections[name, files[0].path].needs_jets
        if analysis.evaluate and name in plan.simulation and needs_jets and not any(file.has_tops for file in files):
            stored = all(file.branches >= truth.BRANCHES for file in files)
            why = f"no top quark in the first {HEAD} events of any file" if stored else "no GenPart branches"
            yield f"{name}: {why}, so nothing is compared with true tops."
    if analysis.blinded and plan.data:
        outputs = {"cutflow": True, "friend_trees": analysis.friend_trees, "skim": analysis.skim}
        withheld = [output for output, is_made in outputs.items() if is_made and output not in analysis.unblind]
        if withheld:
            yield f"As a region is blinded, data has no {' or '.join(withheld)}; 'unblind' can allow each."


def _lacks(file: Survey, selection: Selection, triggers: set[str]) -> Iterable[str]:
    unidentified = []
    for name, cuts in selection.collections.items():
        if f"{name}_pt" in file.branches and cuts.identify:
            fields = cuts.id_fields(file.branches.__contains__, selection.year)
            unidentified += [f"{name}_{field}" for field in fields if f"{name}_{field}" not in file.branches]
        elif f"{name}_pt" not in file.branches and selection.needs_jets:
            yield f"no {name} collection"
    if unidentified and not (file.origin or file.identified):  # generated files hold identified objects only
        yield f"no identification by {', '.join(unidentified)}, which is not stored"
    if file.placeholders:
        yield f"only placeholders in {', '.join(sorted(file.placeholders))}"
    if absent := triggers - file.branches:
        yield f"no {', '.join(sorted(absent))}, which counts as not fired"
    if file.is_skim:
        yield "a skim, whose Runs tree describes more events than it holds"
    if not file.n_events:
        yield "no events"
