"""What an analysis can say about one weight."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hepreco.physics.formulas import FormulaOrFunction, Function, reads
from hepreco.physics.formulas.factors import multiplies_by
from hepreco.settings import OneOrMore, Settings

MAX_MEMBERS = 1000
Combination = Literal["envelope", "hessian", "replicas"]
COMBINATIONS: tuple[Combination, ...] = ("envelope", "hessian", "replicas")
Members = Annotated[OneOrMore[FormulaOrFunction], Field(max_length=MAX_MEMBERS)]


class Weight(Settings):
    """A factor on simulated events, and its uncertainty."""

    nominal: FormulaOrFunction = "1"
    up: FormulaOrFunction | None = None
    down: FormulaOrFunction | None = None
    envelope: Members = ()
    """LHEScaleWeight, or a list of weights. Each bin goes up and down as far as any member takes it."""
    hessian: Members = ()
    """The vector of a PDF set of symmetric eigenvectors, or a list of weights. Their shifts add in quadrature."""
    replicas: Members = ()
    """The vector of a PDF set of replicas, or a list of weights. Each bin shifts by their standard deviation."""
    members: Annotated[int, Field(ge=2, le=MAX_MEMBERS)] | None = None
    """How many follow the central one in a PDF vector. By default 30 or 100, by the vector's length."""
    shape_only: bool = False
    """Each variation is scaled so that it leaves the sum over all generated events as it was."""
    keep_yield: FormulaOrFunction | None = None
    """A cut. Each variation is scaled so that it leaves the yield of the events that pass it as it was."""
    generator_level: bool | None = None
    """Whether it changes the true spectrum. By default, if it reads only what the generator stored."""
    datasets: OneOrMore[str] = ()
    """Datasets or groups; by default all simulation."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        sets = [name for name in COMBINATIONS if getattr(self, name)]
        if sets and (len(sets) > 1 or self.nominal != "1" or self.up or self.down):
            raise ValueError("give either nominal, up and down, or one of envelope, hessian and replicas")
        if any(isinstance(factor, str) and multiplies_by(factor, "genWeight") for factor in self.factors):
            raise ValueError("every simulated event is already multiplied by genWeight; leave it out of the weight")
        if self.shape_only and self.keep_yield:
            raise ValueError("give shape_only or keep_yield, not both")
        if isinstance(self.keep_yield, str) and reads(self.keep_yield).uses_btags:
            raise ValueError("keep_yield is a cut before b-tagging, so it cannot use b-tags")
        if len(self.listed) == 1:
            raise ValueError(f"{sets[0]} takes the name of a vector of weights, or a list of two or more weights")
        if self.envelope and self.vector not in (None, "LHEScaleWeight"):
            raise ValueError(f'list the members of the envelope, as in ["{self.vector}[0]", "{self.vector}[1]"]')
        if self.members and (self.envelope or not self.vector):
            raise ValueError("members goes with the name of a vector under hessian or replicas")
        return self

    @property
    def combination(self) -> Combination | None:
        return next((name for name in COMBINATIONS if getattr(self, name)), None)

    @property
    def vector(self) -> str | None:
        """The stored vector that holds its members, if it names one."""
        first, *others = (*self.envelope, *self.hessian, *self.replicas) or (None,)
        return first if isinstance(first, str) and first.isidentifier() and not others else None

    @property
    def listed(self) -> tuple[str | Function, ...]:
        """Its members, if it lists them."""
        return () if self.vector else (*self.envelope, *self.hessian, *self.replicas)

    @property
    def is_varied(self) -> bool:
        return bool(self.up or self.down or self.combination)

    @property
    def factors(self) -> list[str | Function]:
        """All that can multiply an event."""
        return [given for given in (self.nominal, self.up, self.down, self.vector, *self.listed) if given]

    def formulas(self) -> list[str | Function]:
        """All that it computes."""
        return [*self.factors, *filter(None, [self.keep_yield])]
