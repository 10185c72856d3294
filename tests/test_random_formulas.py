"""Random formulas against plain Python loops. Each is drawn as its text, and a function of (event, object)."""

import math
import operator
import random

import numpy as np
import pytest
from helpers import SAMPLE

import hepreco
from hepreco.physics.formulas import Scope

FIELDS = ["pt", "eta", "phi"]
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
COMPARISONS = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}


@pytest.fixture(scope="module")
def sample():
    events = hepreco.read(SAMPLE, stop=60)
    objects = hepreco.Selection(jets={"min_pt": 45})(events)
    plain = [{"Jet": jets} for jets in events.Jet[FIELDS].tolist()]
    for name in ("jets", "electrons", "muons"):
        for event, found in zip(plain, getattr(objects, name).tolist(), strict=True):
            event[name] = sorted(found, key=lambda item: -item["pt"])
    for event, met in zip(plain, events.MET.pt.tolist(), strict=True):
        event["leptons"] = sorted(event["electrons"] + event["muons"], key=lambda item: -item["pt"])
        event |= {"bjets": [jet for jet in event["jets"] if jet["btag"]], "met": met}
    return Scope(events, objects, {}, {}), plain


def given(function, *values):
    """None stands for what is missing, and for NaN."""
    return None if None in values else function(*values)


def any_of(flags):
    return True if any(flags) else None if None in flags else False


def negation(flag):
    return given(operator.not_, flag)


def all_of(flags):
    return negation(any_of([negation(flag) for flag in flags]))


def at(items, position):
    return items[position] if -len(items) <= position < len(items) else None


class Draw:
    """`over` is the text of the list that a value may run over, or None for one value an event."""

    def __init__(self, seed):
        self.choose = random.Random(seed).choice
        self.may_be_nan = True

    def objects(self, depth):
        name = self.choose(["jets", "jets", "bjets", "leptons", "muons", "electrons", "Jet"])
        if depth <= 0 or self.choose([True, True, False]):
            return name, lambda e: e[name]
        text, keeps = self.each(self.condition, name, depth - 1)
        return f"{name}[{text}]", lambda e: [item for item in e[name] if keeps(e, item)]

    def each(self, kind, over, depth):
        """A value that does run over the list."""
        text, value = kind(over, depth)
        if kind == self.number:
            return f"({text} + {over}.eta)", lambda e, o: given(operator.add, value(e, o), o["eta"])
        return f"({text} and {over}.eta < 2)", lambda e, o: all_of([value(e, o), o["eta"] < 2])

    def number(self, over, depth):
        forms = ["constant", "met", "pick", *(["field"] * 3 if over else [])]
        deeper = ["arithmetic", "arithmetic", "reduction", "count", "where", "max", "abs", "pt", "sqrt"]
        form, field = self.choose(forms if depth <= 0 else deeper + forms[2:]), self.choose(FIELDS)
        if form == "constant":
            constant = self.choose([0, 1, 2, -0.5, 30, 62.5])
            return f"({constant})", lambda e, o: constant
        if form == "met":
            return "met.pt", lambda e, o: e["met"]
        if form == "field":
            return f"{over}.{field}", lambda e, o: o[field]
        if form in ("pick", "reduction", "count", "pt"):
            return self.of_a_list(form, field, depth - 1)
        if form == "where":
            before, self.may_be_nan = self.may_be_nan, False
            (c, condition), (a, first), (b, second) = (f(over, depth - 1) for f in (self.condition, *[self.number] * 2))
            self.may_be_nan = before

            def where(e, o):
                if condition(e, o) is None:
                    return second(e, o) if first(e, o) is None else None
                return first(e, o) if condition(e, o) else second(e, o)

            return f"where({c}, {a}, {b})", where
        (a, first), (b, second) = self.number(over, depth - 1), self.number(over, depth - 1)
        if form == "sqrt" and self.may_be_nan:
            return f"sqrt({a})", lambda e, o: given(lambda x: math.sqrt(x) if x >= 0 else None, first(e, o))
        if form == "abs":
            return f"abs({a})", lambda e, o: given(abs, first(e, o))
        if form == "max":
            return f"max({a}, {b})", lambda e, o: given(max, first(e, o), second(e, o))
        sign = self.choose(list(ARITHMETIC))
        return f"({a} {sign} {b})", lambda e, o: given(ARITHMETIC[sign], first(e, o), second(e, o))

    def of_a_list(self, form, field, depth):
        name, items = self.objects(depth)
        if form == "pick":
            position = self.choose([0, 0, 1, 2, -1])
            text = self.choose([f"{name}[{position}].{field}", f"{name}.{field}[{position}]"])
            return text, lambda e, o: at([item[field] for item in items(e)], position)
        if form == "pt":
            return f"sum({name}).px", lambda e, o: sum(item["pt"] * math.cos(item["phi"]) for item in items(e))
        if form == "count":
            text, flag = self.each(self.condition, name, depth)
            written = self.choose([f"count({text})", f"count({name}[{text}])"])
            return written, lambda e, o: len([item for item in items(e) if flag(e, item)])
        (text, value), function = self.each(self.number, name, depth), self.choose([sum, min, max])

        def reduction(e, o):
            values = [value(e, item) for item in items(e)]
            return None if None in values or not (values or function is sum) else function(values)

        return f"{function.__name__}({text})", reduction

    def condition(self, over, depth):
        form = self.choose(["compare"] if depth <= 0 else ["compare", "compare", "not", "and", "or", "any", "all"])
        if form == "compare":
            (a, first), (b, second) = self.number(over, depth - 1), self.number(over, depth - 1)
            sign = self.choose(list(COMPARISONS))
            return f"({a} {sign} {b})", lambda e, o: given(COMPARISONS[sign], first(e, o), second(e, o))
        join = any_of if form in ("or", "any") else all_of
        if form in ("any", "all"):
            name, items = self.objects(depth - 1)
            text, flag = self.each(self.condition, name, depth - 1)
            return f"{form}({text})", lambda e, o: join([flag(e, item) for item in items(e)])
        (a, first), (b, second) = self.condition(over, depth - 1), self.condition(over, depth - 1)
        if form == "not":
            return f"(not {a})", lambda e, o: negation(first(e, o))
        return f"({a} {form} {b})", lambda e, o: join([first(e, o), second(e, o)])

    def factor(self):
        """Of a weight, with its value for an event."""
        (name, items), position = self.objects(1), self.choose([0, 1, -1])
        return self.choose(
            [
                (f"(2 + cos({name}.phi))", lambda e: math.prod(2 + math.cos(item["phi"]) for item in items(e))),
                (f"({name}[{position}].pt / 50)", lambda e: (at(items(e), position) or {"pt": 50})["pt"] / 50),
                (f"where({name}[0].eta > 0, 2, 3)", lambda e: (2 if items(e)[0]["eta"] > 0 else 3) if items(e) else 1),
                ("(1 + met.pt / 100)", lambda e: 1 + e["met"] / 100),
            ]
        )


def test_cuts(sample):
    scope, events = sample
    partial = 0
    for seed in range(250):
        text, holds = Draw(seed).condition(None, 3)
        expected = [holds(event, None) for event in events]
        assert scope.per_event(text).tolist() == [flag is True for flag in expected], text
        assert scope.per_event(f"not {text}").tolist() == [flag is False for flag in expected], text
        partial += set(expected) == {True, False, None}
    assert partial > 20  # many of the cuts have all three outcomes


def test_observables(sample):
    scope, events = sample
    for seed in range(250):
        draw = Draw(seed)
        name, items = draw.objects(1)
        text, value = draw.each(draw.number, name, 3)
        expected = [(x, i) for i, e in enumerate(events) for item in items(e) if (x := value(e, item)) is not None]
        values, event = scope.entries(text)
        assert event[~np.isnan(values)].tolist() == [i for _, i in expected], text
        np.testing.assert_allclose(values[~np.isnan(values)], [x for x, _ in expected], 1e-6, 1e-6, err_msg=text)


def test_weights(sample):
    scope, events = sample
    for seed in range(150):
        draw = Draw(seed)
        (a, first), (b, second), (c, third) = (draw.factor() for _ in range(3))
        expected = [first(event) * second(event) / third(event) for event in events]
        np.testing.assert_allclose(scope.factor(f"{a} * {b} / {c}"), expected, 1e-6, err_msg=f"{a} * {b} / {c}")
