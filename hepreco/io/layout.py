"""The settings that say how a file differs from NanoAOD."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from hepreco.errors import did_you_mean
from hepreco.settings import Settings, merged, read_yaml

_SHIPPED = Path(__file__).with_name("layouts")
_Source = Annotated[str, Field(coerce_numbers_to_str=True)]


def shipped_layouts() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


class Layout(Settings):
    """How a file differs from NanoAOD. NanoAOD, Delphes and PHYSLITE files need none.

    Args:
        base: The name of a shipped layout, which the other settings change.
        tree: The tree of events. By default the one that the file's format uses.
        branches: NanoAOD's name to the file's, or to a formula of the file's branches.
            A trailing `*` on both sides renames a whole collection. None leaves a name out.
        keep: For a collection, a formula of the file's branches that says which of its objects belong to it.
        unit: Of the file's momenta, masses and energies.
        scale: Factors on single branches, by NanoAOD's name: 0.1 turns mm into its cm.
        sums_histogram: The name, with `*` for any text, of histograms whose first two bins hold the number and the
            sum of weights of all generated events.

    Examples:
        >>> layout = hepreco.Layout(branches={"HardJet_*": "Jet_*"}, keep={"HardJet": "Jet_pt > 100"})
        >>> bool(ak.min(hepreco.read(sample, layout).HardJet.pt) > 100)
        True
    """

    base: str | None = None
    tree: str | None = None
    branches: dict[str, _Source | None] = {}  # noqa: RUF012
    keep: dict[str, str | None] = {}  # noqa: RUF012
    unit: Literal["GeV", "MeV"] = "GeV"
    scale: dict[str, float] = {}  # noqa: RUF012
    sums_histogram: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _start_from_base(cls, given: Any) -> Any:
        """A plain name stands for `{base: name}`."""
        given = {"base": given} if isinstance(given, str) else given
        if not isinstance(given, Mapping) or given.get("base") is None:
            return given
        base, known = str(given["base"]), shipped_layouts()
        if base not in known:
            hint = did_you_mean(base, known) or f"; there are {', '.join(known)}"
            raise ValueError(f"no shipped layout is named '{base}'{hint}")
        return merged(read_yaml(_SHIPPED / f"{base}.yaml"), dict(given))

    @field_validator("branches")
    @classmethod
    def _wildcards_pair_up(cls, branches: dict[str, str | None]) -> dict[str, str | None]:
        for ours, theirs in branches.items():
            if theirs is not None and ours.endswith("*") != theirs.endswith("*"):
                raise ValueError(f"'{ours}: {theirs}' needs a trailing * on both sides, or on neither")
        return branches
