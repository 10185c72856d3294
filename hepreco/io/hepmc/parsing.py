"""The compiled pass over the lines of whole events.

A vertex is known by its negative number. HepMC3 leaves out those with one incoming particle and no position, and
such a vertex is known by that particle's positive number.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba.extending import register_jitable

from hepreco.physics.arrays import Array, kernel

# The columns of the tables that `parse` fills.
EVENT = ("number", "weights_start", "weights_stop", "x1", "fault")
PARTICLE = ("event", "made_at", "id", "px", "py", "pz", "e", "m", "status")
VERTEX = ("event", "vertex", "x", "y", "z", "t")
LINK = ("event", "vertex", "incoming")

_NUMBER, _WEIGHTS_START, _WEIGHTS_STOP, _X1, _FAULT = range(len(EVENT))
INCOMPLETE = -1  # as a fault; any other is the place of a line that cannot be read
_NEWLINE, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _AT, _OPEN, _CLOSE = b"\n +,-.09@[]"
_A, _C, _E, _F, _G, _H, _I, _M, _N, _P, _U, _V, _W = b"ACEFGHIMNPUVW"
_LOWER_CASE = 32
_PDF_INFO = np.frombuffer(b"A 0 GenPdfInfo ", np.uint8)
_POWERS = 10.0 ** np.arange(-307, 308)
_BAD = -1  # in place of a position
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _step(function: _Function) -> _Function:
    """A part of a kernel. Counting references to the text at each call would take longer than reading it."""
    return cast(_Function, register_jitable(_nrt=False, error_model="numpy")(function))


@_step
def _skip_spaces(text: Array, at: int) -> int:
    while text[at] <= _SPACE and text[at] != _NEWLINE:
        at += 1
    return at


@_step
def _skip_word(text: Array, at: int) -> int:
    while text[at] > _SPACE:
        at += 1
    return at


@_step
def _digits(text: Array, at: int, value: float) -> tuple[float, int]:
    while _ZERO <= text[np.uint64(at)] <= _NINE:
        value = 10 * value + (text[np.uint64(at)] - _ZERO)
        at += 1
    return value, at


@_step
def _number(text: Array, at: int) -> tuple[float, int]:
    """The next number of the line, and the position after it. Once that is `_BAD`, it stays so."""
    if at == _BAD:
        return 0.0, _BAD
    at = _skip_spaces(text, at)
    sign = -1.0 if text[at] == _MINUS else 1.0
    start = at + (text[at] == _MINUS or text[at] == _PLUS)
    value, at = _digits(text, start, 0.0)
    power = 0
    if text[at] == _POINT:
        point = at + 1
        value, at = _digits(text, point, value)
        power = point - at
    if at == start:
        is_special = (text[at] | _LOWER_CASE) == (_N | _LOWER_CASE) or (text[at] | _LOWER_CASE) == (_I | _LOWER_CASE)
        return np.nan, _skip_word(text, at) if is_special else _BAD  # nan or inf
    if (text[at] | _LOWER_CASE) == (_E | _LOWER_CASE):
        is_negative = text[at + 1] == _MINUS
        exponent, at = _digits(text, at + 1 + (is_negative or text[at + 1] == _PLUS), 0.0)
        power += int(min(exponent, 999)) * (-1 if is_negative else 1)
    if text[at] > _SPACE and text[at] != _COMMA and text[at] != _CLOSE:
        return 0.0, _BAD
    return sign * value * _POWERS[min(max(power + 307, 0), len(_POWERS) - 1)], at


@_step
def _fill(text: Array, at: int, table: Array, row: int, first: int, stop: int) -> int:
    for column in range(first, stop):
        table[row, column], at = _number(text, at)
    return at


@_step
def _scale(table: Array, rows: range, columns: range, factor: float) -> None:
    if factor != 1:
        for row in rows:
            for column in columns:
                table[row, column] *= factor


@_step
def _skip_numbers(text: Array, at: int, count: float) -> int:
    while count > 0 and at != _BAD:
        count, at = count - 1, _number(text, at)[1]
    return at


@_step
def _end_of_line(text: Array, at: int) -> int:
    while text[np.uint64(at)] != _NEWLINE:  # an unsigned index needs no test for counting from the end
        at += 1
    return at


@_step
def _starts_with(text: Array, at: int, start: Array) -> bool:
    for place in range(len(start)):  # noqa: SIM110
        if text[at + place] != start[place]:
            return False
    return True


@_step
def _first_incoming(text: Array, at: int) -> tuple[float, int]:
    """The first particle of a list such as [3,4], or 0, and the position of what follows the list."""
    if at == _BAD or text[_skip_spaces(text, at)] != _OPEN:
        return 0.0, _BAD
    at = _skip_spaces(text, at) + 1
    first = _number(text, at)[0]
    while text[at] != _CLOSE:
        if text[at] == _NEWLINE:
            return 0.0, _BAD
        at += 1
    return first, _skip_spaces(text, at + 1)


@kernel
def parse(
    text: Array, spans: Array, is_version_2: Array, n_particles: int, n_vertices: int
) -> tuple[Array, Array, Array, Array]:
    """The tables of `EVENT`, `PARTICLE`, `VERTEX` and `LINK`, in GeV and mm, for events that span whole lines.

    The counts are upper limits. The pass ends at the first event with a fault.
    """
    events, particles = np.zeros((len(spans), len(EVENT))), np.empty((n_particles, len(PARTICLE)))
    vertices, links = np.zeros((n_vertices, len(VERTEX))), np.empty((n_particles + n_vertices, len(LINK)))
    particle = vertex = link = 0
    for event in range(len(spans)):
        line, stop = spans[event]
        first_particle, first_vertex, old = particle, vertex, is_version_2[event]
        momentum_unit = length_unit = 1.0
        current = orphans = due_particles = due_vertices = 0.0
        has_weights = False
        while line < stop:
            key, at = text[line], line + 1
            if key == _NEWLINE or text[at] != _SPACE:
                at = line
            elif key == _P and old:
                at = _fill(text, _skip_numbers(text, at, 1), particles, particle, 2, 9)
                ends_at, at = _number(text, _skip_numbers(text, at, 2))
                particles[particle, 0], particles[particle, 1] = event, 0 if orphans > 0 else current
                if ends_at:
                    links[link, 0], links[link, 1], links[link, 2] = event, ends_at, particle - first_particle
                    link += 1
                particle, orphans = particle + 1, orphans - 1
            elif key == _P:
                own, at = _number(text, at)
                at = _fill(text, at, particles, particle, 1, 9)
                particles[particle, 0] = event
                particle += 1
                if own != particle - first_particle:
                    at = _BAD
            elif key == _V:
                current, at = _number(text, at)
                at = _skip_numbers(text, at, 1)
                if old:
                    orphans, at = _number(text, _fill(text, at, vertices, vertex, 2, 6))
                    outgoing, at = _number(text, at)
                    due_particles += orphans + outgoing
                else:
                    incoming, at = _first_incoming(text, at)
                    links[link, 0], links[link, 1], links[link, 2] = event, current, incoming - 1
                    link += 1
                    if at != _BAD and text[at] == _AT:
                        at = _fill(text, at + 1, vertices, vertex, 2, 6)
                vertices[vertex, 0], vertices[vertex, 1] = event, current
                vertex += 1
            elif key == _E:
                events[event, _NUMBER], at = _number(text, at)
                due_vertices, at = _number(text, _skip_numbers(text, at, 6 if old else 0))
                count, at = _number(text, _skip_numbers(text, at, 2 if old else 0))
                if old:  # the count is of the random states; the weights follow, with their own
                    events[event, _WEIGHTS_START] = at = _skip_numbers(text, at, count)
                    count, at = _number(text, at)
                    events[event, _WEIGHTS_STOP] = at = _skip_numbers(text, at, count)
                else:
                    due_particles = count
                    events[event, _WEIGHTS_START] = events[event, _WEIGHTS_STOP] = _end_of_line(text, line) + 1
            elif key == _W and not old:
                events[event, _WEIGHTS_START], events[event, _WEIGHTS_STOP] = line, _end_of_line(text, line)
                at, has_weights = _BAD if has_weights else at, True
            elif key == _U:
                at = _skip_spaces(text, at)
                momentum, length = text[at], text[_skip_spaces(text, _skip_word(text, at))]
                momentum_unit, length_unit = 1e-3 if momentum == _M else 1.0, 10.0 if length == _C else 1.0
                if (momentum != _M and momentum != _G) or (length != _M and length != _C):
                    at = _BAD
                elif not old and not has_weights:
                    events[event, _WEIGHTS_START] = events[event, _WEIGHTS_STOP] = _end_of_line(text, line) + 1
            elif (key == _F and old) or (key == _A and _starts_with(text, line, _PDF_INFO)):
                events[event, _X1] = _number(text, _skip_numbers(text, at if old else line + len(_PDF_INFO), 2))[0]
            if at == _BAD:
                events[event, _FAULT] = line + 1
                break
            line = _end_of_line(text, at) + 1
        is_whole = particle - first_particle == due_particles and (not old or vertex - first_vertex == due_vertices)
        if not is_whole and not events[event, _FAULT]:
            events[event, _FAULT] = INCOMPLETE
        if events[event, _FAULT]:
            break
        _scale(particles, range(first_particle, particle), range(3, 8), momentum_unit)
        _scale(vertices, range(first_vertex, vertex), range(2, 6), length_unit)
    return events, particles[:particle], vertices[:vertex], links[:link]


@kernel
def line_starts(text: Array) -> tuple[Array, int, int]:
    """Where the lines that begin with E or H start, and how many begin with P and with V."""
    starts, n_particles, n_vertices = [0], 0, 0
    at = 0
    while at < len(text):
        key = text[at]
        n_particles, n_vertices = n_particles + (key == _P), n_vertices + (key == _V)
        if key in (_E, _H):
            starts.append(at)
        at = _end_of_line(text, at) + 1
    return np.array(starts[1:]), n_particles, n_vertices
