"""`hepreco generate`, beside Pythia alone."""

from functools import partial

from timing import in_python

from hepreco.generate import pythia
from hepreco.generate.block import Generation
from hepreco.generate.sample import generate

EVENTS = 6000


def generating(inputs):
    for process in ("tt", "ttH"):
        generator = pythia.start(pythia.PROCESSES[process], 451)
        ours = partial(generate, process, EVENTS, inputs.output / "generated.root", seed=451)
        bare, plain, tracks = in_python(
            lambda generator=generator: [generator.next() for _ in range(EVENTS)],
            ours,
            partial(ours, settings=Generation(tracks=True)),
            repeats=1,
        )
        yield (
            f"generate {process}: {EVENTS / plain:.0f} events a second; {plain / bare:.2f} times as long as "
            f"Pythia's next(), and {tracks / bare:.2f} with tracks"
        )
