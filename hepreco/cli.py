"""The command line. Each command imports what it needs, so that --help is quick."""

import atexit
import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hepreco.errors import HeprecoError, require_extra
from hepreco.systems import BY_TASK

if TYPE_CHECKING:
    from hepreco.report.page import Report

_PATH = click.Path(path_type=Path)
_SCAN = {"jet_scale": (-0.2, -0.1, -0.05, 0.05, 0.1, 0.2), "jet_resolution": (0.05, 0.1, 0.2)}
_POSITIVE = click.IntRange(min=1)
_results_folder = click.option("-o", "--output", type=_PATH, required=True, metavar="DIR", help="The results folder.")
_output_file = click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True)
_settings_file = click.option("--settings", type=_PATH, metavar="YAML", help="Further settings.")


def main() -> None:
    # Full collections look through all that was imported, which costs a short command over a second.
    gc.set_threshold(700, 10, 100)
    atexit.register(gc.freeze)
    try:
        commands(prog_name="hepreco")
    except HeprecoError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(message: str) -> None:
    click.echo(f"hepreco: error: {' '.join(message.splitlines())}", err=True)
    sys.exit(1)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="hepreco")
def commands() -> None:
    """Top quarks, flavour tags, classifiers and filters from ONNX models; NanoAOD in, paper plots out."""


@commands.command()
@_results_folder
def demo(output: Path) -> None:
    """Run the main job on the packaged samples."""
    from hepreco import api

    _show(
        api.run_with_report(Path(__file__).with_name("samples") / "demo.yaml", output, workers=1, log=click.echo)[1],
        output,
    )


@commands.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@_results_folder
@click.option("--model", "models", multiple=True, help="A shipped name, an ONNX file, or 'none'.  [default: cpt]")
@click.option("--workers", type=_POSITIVE, help="Local processes.  [default: up to 8, as the job needs]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option("--chunk-size", type=_POSITIVE, help="The most events in memory in each worker.  [default: 50000]")
@click.option("--skip-bad-files", is_flag=True, help="Go on past unreadable files, and list what was lost.")
@click.option("--friend-trees", is_flag=True, help="Also write the models' outputs for each event.")
@click.option("--scan", is_flag=True, help="Also evaluate the models under shifted and smeared jets.")
@click.option("--chi-square", is_flag=True, help="Also reconstruct tops with a chi-square, to compare with.")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), help="Where the models run.  [default: cpu]")
@click.option("--plots/--no-plots", default=True, help="'hepreco plot' can draw them later.")
def run(
    inputs: tuple[str, ...],
    output: Path,
    workers: int | None,
    scheduler: str | None,
    chunk_size: int | None,
    plots: bool,
    scan: bool,
    **settings: Any,
) -> None:
    """Select events, run models, and write histograms, tables and plots.

    INPUT is ROOT or parquet files, folders, globs or URLs; or one analysis YAML or fileset JSON.
    An interrupted run goes on where it stopped when the same command is given again.
    """
    from hepreco import api
    from hepreco.running.loading import analysis_of

    analysis = analysis_of(inputs, _given(**settings))
    if scan and not analysis.scan:
        analysis = analysis.model_copy(update={"scan": _SCAN})
    options = _given(workers=workers, scheduler=scheduler, chunk_size=chunk_size)
    _show(api.run_with_report(analysis, output, plots=plots, log=click.echo, **options)[1], output)


@commands.command()
@click.argument("folder", type=_PATH, metavar="DIR")
def plot(folder: Path) -> None:
    """Redraw the plots and tables from saved results."""
    from hepreco import api

    _show(api.plot_with_report(folder)[1], folder)


@commands.command()
@click.argument("process")
@click.option("-n", "--events", type=_POSITIVE, help="How many; for an LHE file, by default all.")
@click.option("-o", "--output", type=_PATH, required=True, metavar="FILE")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=1, show_default=True)
@click.option("--workers", type=_POSITIVE, default=1, show_default=True)
@click.option("--mediator-mass", type=float, metavar="GEV", help="Of ttDM's invisible scalar.  [default: 100]")
@click.option("--resonance-mass", type=float, metavar="GEV", help="Of tt-resonance.  [default: 2500]")
@click.option("--no-detector", is_flag=True, help="Write particle level.")
@click.option("--tracks", is_flag=True, help="Also write the jets' tracks, for flavour tagging.")
@click.option("--hard-process", is_flag=True, help="Also write the event before the shower, to train a filter on.")
@click.option("--filter", "filter_name", metavar="MODEL", help="Simulate only the events that this filter keeps.")
@click.option(
    "--learn-filter", type=_PATH, metavar="YAML", help="Train a filter while generating; -o is then a folder."
)
@_settings_file
def generate(
    process: str,
    events: int | None,
    output: Path,
    seed: int,
    workers: int,
    no_detector: bool,
    filter_name: str | None,
    learn_filter: Path | None,
    settings: Path | None,
    **chosen: Any,
) -> None:
    """Make a NanoAOD-like sample with Pythia.

    PROCESS is tt, tt-dilepton, tt-resonance, tt-heavy, ttH, ttDM, zprime, multijet, upsilon4s, or an LHE file.
    """
    require_extra("generate", "pythia8mc", "fastjet")
    from hepreco.generate import sample
    from hepreco.generate.block import Generation
    from hepreco.learning import TRAINING_MODULES
    from hepreco.model import Model
    from hepreco.settings import load

    generation = load(Generation, settings, _given(**chosen) | ({"detector": None} if no_detector else {}))
    model = Model.load(filter_name) if filter_name else None
    options: dict[str, Any] = {"seed": seed, "workers": workers, "settings": generation, "event_filter": model}
    if learn_filter:
        require_extra("train", *TRAINING_MODULES)
        from hepreco.generate.learning import generate_and_learn

        count = generate_and_learn(process, events, output, learn_filter, log=click.echo, **options)
    elif output.is_dir():
        raise HeprecoError(f"{output}: is a folder")
    else:
        count = sample.generate(process, events, output, **options)
    click.echo(f"Wrote {count} events to {output}")


@commands.command("filter")
@click.argument("model")
@click.argument("source", metavar="IN")
@click.option("-o", "--output", required=True, metavar="OUT", help="A file, a pipe, or - for standard output.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@click.option(
    "--costs",
    type=float,
    nargs=3,
    metavar="GEN NET SIM",
    help="The times of generator, filter and simulation for one event.  [default: the training's]",
)
def filter_records(model: str, source: str, output: str, seed: int, costs: tuple[float, ...] | None) -> None:
    """Pass on the generated events that are worth simulating, with weights that make up for the others.

    IN is HepMC3 or HepMC2 text, plain or compressed: a file, a pipe, or - for standard input.
    OUT is compressed if its name ends in .gz, .bz2, .xz or .zst.
    """
    from hepreco.generate.hepmc_filter import filter_hepmc

    times = dict(zip(("generation", "network", "simulation"), costs or (), strict=False))
    done = filter_hepmc(model, source, output, seed=seed, costs=times)
    unscored = f", {done.unscored} of them because they could not be scored" if done.unscored else ""
    click.echo(
        f"Kept {done.kept} of {done.events} events{unscored}. "
        f"The sum of weights was {done.sum_of_weights:.9g}, and is {done.kept_sum_of_weights:.9g}.",
        err=True,
    )


@commands.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@_output_file
@click.option("--epochs", type=_POSITIVE, help="[default: 10]")
@click.option("--task", type=click.Choice(list(BY_TASK)), help="[default: tops]")
@click.option("--network", metavar="PRESET", help="Such as small, published, gn2, gn1, mlp, bdt, svm, belle2.")
@click.option("--background", multiple=True, metavar="INPUT", help="Train a classifier of INPUT... against these.")
@click.option("--labels", multiple=True, metavar="FILE", help="Train a filter on HepMC, with labels from these.")
@click.option("--start-from", metavar="MODEL", help="Fine-tune this shipped model or ONNX file.")
@click.option("--seed", type=click.IntRange(min=0), help="[default: 0]")
@click.option("--device", help="cpu, cuda, cuda:1...  [default: a GPU if there is one]")
@_settings_file
def train(inputs: tuple[str, ...], output: Path, device: str | None, settings: Path | None, **options: Any) -> None:
    """Train a model on files with truth, and write one ONNX file.

    An interrupted training goes on where it stopped when the same command is given again.
    """
    from hepreco import learning

    learning.train(inputs, output, settings, device=device, log=click.echo, **_given(**options))
    click.echo(f"Wrote {output}")


@commands.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
def inspect(paths: tuple[str, ...]) -> None:
    """Check input files or an analysis without running it, or describe a model."""
    from hepreco.running.inspection import describe

    for line in describe(paths):
        click.echo(line)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False and value != ()}


def _show(report: "Report", folder: Path) -> None:
    from hepreco.report.terminal import show

    show(report, folder)
