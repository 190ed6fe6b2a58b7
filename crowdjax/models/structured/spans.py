"""The model of spans: a hidden Markov chain of tags, which each worker copies with errors.

A text is cut wherever anybody's span starts or ends. Each segment then has one tag: O outside a
span, B where one begins, or I within one. So it makes no difference whether positions count tokens
or characters, and a long text costs no more than its spans.

With K types the states are O, then K of B, then K of I.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.nn import log_softmax, softmax

from crowdjax.core.arrays import Scalar, Values
from crowdjax.core.model_data import LABELS, WORKERS, ModelData
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import NonNegative, Positive
from crowdjax.engines.runtime.rows import bucket
from crowdjax.errors import DataError, count, notice
from crowdjax.kinds.structured.base import class_names, texts_of
from crowdjax.kinds.structured.spans import Span
from crowdjax.models.effects.program import Effect
from crowdjax.models.structured.base import (
    KEPT,
    PROBE,
    SURE,
    TRIALS,
    AlignedModel,
    Alignment,
    Assembled,
    Task,
    all_miss,
    expected_f1,
    padded,
    rate,
)

MOST_TYPES = 100

_O, _B, _I = range(3)
_NEVER = -1e3
_VOTE = "label", "said", "last"
_LEAST_SHOWN = 0.02  # the probability of a span in `Fit.details`
# Log odds of a worker's tag, by the true tag, by whether their last segment was in a span, and by
# the tag that they give. They expect workers to miss a quarter of spans, and seldom invent one.
_USUAL = np.array(
    [
        [[0, -3, _NEVER], [0, -3, -1]],
        [[0, 1, _NEVER], [0, 1, 0]],
        [[0, -1, _NEVER], [0, -1, 2]],
    ]
)


def _without_overlaps(spans: frozenset[Span]) -> list[Span]:
    """In order. Of two that overlap, the one that starts first is kept, or else the longer."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span[0], -span[1], span[2])):
        if not kept or span[0] >= kept[-1][1]:
            kept.append(span)
    return kept


def _tagged(answers: list[list[Span]], types: dict[str, int]) -> tuple[list[int], np.ndarray]:
    """Where each segment starts, and each answer's state there. The last runs to the text's end.

    A stretch that nobody marked is two segments. Were it one, a span would always follow O.
    """
    spans = sorted({span[:2] for own in answers for span in own})
    cuts, reach = {0, *(end for span in spans for end in span)}, 0
    for start, end in spans:
        cuts.add(reach + (start > reach))
        reach = max(reach, end)
    place = {cut: at for at, cut in enumerate(sorted({*cuts, reach + 1}))}
    states = np.zeros((len(answers), len(place)), int)
    for row, own in zip(states, answers, strict=True):
        for start, end, key in own:
            row[place[start] : place[end]] = 1 + len(types) + types[key]
            row[place[start]] = 1 + types[key]
    return list(place), states


@register
@dataclass(frozen=True, kw_only=True)
class SpanSequence(AlignedModel):
    """What `auto` uses for spans, after Simpson and Gurevych's Bayesian sequence combination.

    A worker's tag depends on the true tag and on their own last one (EMNLP 2019). So the model
    learns who misses spans, who starts them late, and who runs them on. No two spans of the
    consensus overlap.

    Args:
        worker_sd: the sd of workers' log odds of each tag and of each type.
        answer_sd: the sd of the log odds of marking anything, among one worker's texts.
        shared_error: the share of the workers' disagreement that is taken off the confidence.
        trust: how many right tags each worker is credited with in each state. Workers overlook the
            same spans, and with no credit the model comes to believe any span that one marks.
    """

    worker_sd: Positive = 0.8
    answer_sd: Positive = 1.2
    trust: NonNegative = 8.0

    name = "span-sequence"
    kind = "spans"
    reported = ("miss_rate", "false_rate")

    def _effects(self, data: ModelData) -> list[Effect]:
        n, sd = data.extra[PROBE].shape[-1] // 3, self.worker_sd
        return [
            Effect("opening", None, 0.0, 1.5, (4,)),  # at a text's start, or after O, B or I
            Effect("continuing", None, 0.0, 1.5, (2,)),  # after B or I
            Effect("type_continuing", None, 0.0, 1.0, (n,)),
            Effect("type_share", None, 0.0, 1.5, (n,)),
            Effect("tagging", None, 0.0, 0.3, _USUAL.shape),
            Effect("worker_tagging", WORKERS, 0.0, sd, _USUAL.shape),
            Effect("worker_marking", WORKERS, 0.0, 1.5 * sd, (n,)),
            Effect("answer_marking", LABELS, 0.0, self.answer_sd),
            Effect("mistyped", None, 0.0, 1.0, (2, 3)),
            Effect("typing", None, 2.0 + np.log(n), 1.0),
            Effect("mixups", None, 0.0, 0.3, (n + 1, n)),
            Effect("worker_typing", WORKERS, 0.0, sd, (n,)),
            Effect("worker_leaning", WORKERS, 0.0, sd / 2, (n,)),
        ]

    def _align(self, problem: Problem, tasks: list[Task], worth: np.ndarray) -> Alignment:
        """Texts are laid end to end in lanes of one length, which are then swept together."""
        names = class_names(texts_of(problem.data, slice(None)), 2) or {"": []}
        if len(names) > MOST_TYPES:
            raise DataError(
                f"The spans have {len(names):,} types, over the limit of {MOST_TYPES}. The third "
                "entry of a span is its type, and not its text."
            )
        types, each, n_lost = {key: at for at, key in enumerate(names)}, [], 0
        for task in tasks:
            flat = [_without_overlaps(own) for own in task.answers]
            n_lost += sum(map(len, task.answers)) - sum(map(len, flat))
            each.append(_tagged(flat, types))
        if n_lost:
            notice(
                f"Set aside {count(n_lost, 'span')} within or across another of the same label, as "
                f"{self.name} takes none that overlap. Fit each type by itself, or use the model "
                "distance."
            )
        length, starts, at = bucket(max(len(ends) for ends, _ in each), 32), [], 0
        for ends, _ in each:
            at += -at % length * (at % length + len(ends) > length)
            starts.append(at)
            at += len(ends)
        size, n = length * bucket(at // length + 1, 16), len(types)
        opens, held, real, votes = (
            np.ones(size, bool),
            np.zeros((size, 2 * n + 1)),
            np.zeros(size),
            [],
        )
        for task, start, (ends, states) in zip(tasks, starts, each, strict=True):
            own = start + np.arange(len(ends))
            opens[own[1:]], real[own] = False, 1.0
            held[own[~states.any(axis=0)], 1:] = -SURE  # a span lies within what somebody marked
            if task.has_gold:
                held[own] = -SURE * (np.arange(2 * n + 1) != states[-1, :, None])
            said = states[: len(task.labels)]
            inside = np.roll(said, 1, axis=1)
            votes.append(
                np.stack(np.broadcast_arrays(task.labels[:, None], own, said, inside), 2).reshape(
                    -1, 4
                )
            )
        label, segment, said, inside = padded(*(given := np.concatenate(votes).astype(np.int32)).T)
        label[len(given) :] = problem.data.n_labels
        arrays = {"label": label, "segment": segment, "said": said, "last": inside, "held": held}
        arrays |= {
            "opens": opens.reshape(-1, length),
            "real": real,
            PROBE: np.zeros((size, 3 * n + 1)),
        }
        arrays[TRIALS] = 1.0 * np.bincount(given[:, 0], minlength=problem.data.n_labels)
        return Alignment(arrays, (list(names.items()), starts, [ends for ends, _ in each], tasks))

    def _log_likelihood(self, data: ModelData, values: Values) -> Scalar:
        """By the forward algorithm. The probe has each state, and then each step from B to I."""
        own, n = data.extra, len(values["type_share"])
        logs = jax.ops.segment_sum(_emissions(data, values), own["segment"], len(own["real"]))
        logs += own["held"] + own[PROBE][:, : 2 * n + 1]
        peak = jax.lax.stop_gradient(logs.max(axis=1))
        lanes = jax.tree.map(
            lambda rows: jnp.swapaxes(rows.reshape(*own["opens"].shape, -1), 0, 1),
            (jnp.exp(logs - peak[:, None]) + 1e-100, jnp.exp(own[PROBE][:, -n:]), own["opens"]),
        )
        share, opening = softmax(values["type_share"]), jax.nn.sigmoid(values["opening"])
        stays = jax.nn.sigmoid(values["continuing"][:, None] + values["type_continuing"])

        def forward(before: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
            likelihood, probed, opens = step
            outside, begun, within = jnp.split(before * ~opens, [1, n + 1], axis=1)
            ended = begun @ (1 - stays[0, :, None]), within @ (1 - stays[1, :, None])
            free = jnp.hstack([opens, outside, *ended])
            prior = free @ (1 - opening[:, None]), free @ jnp.outer(opening, share)
            joint = likelihood * jnp.hstack([*prior, begun * stays[0] * probed + within * stays[1]])
            mass = joint.sum(axis=1, keepdims=True)
            return joint / mass, jnp.log(mass[:, 0])

        masses = jax.lax.scan(forward, jnp.zeros_like(lanes[0][0]), lanes)[1]
        return own["real"] @ (masses.T.ravel() + peak) + self.trust * _log_right(data, values)

    def _assemble(self, problem: Problem, alignment: Alignment, values: Values) -> Assembled:
        (names, starts, cuts, tasks), data = alignment.context, problem.data
        begun, within, second = np.split(values[PROBE][:, 1:].clip(0, 1), 3, axis=1)
        after_b = second[1:] / begun[:-1].clip(1e-12)
        after_i = (within - second)[1:] / within[:-1].clip(1e-12)
        rows, unseen = [], np.zeros(data.n_tasks)
        for at, (start, ends) in enumerate(zip(starts, cuts, strict=True)):
            own = begun[start : start + len(ends)]
            unseen[at] = own.sum()
            for first, key in np.argwhere(own > _LEAST_SHOWN).tolist():
                chance, last = own[first, key], first
                while chance > _LEAST_SHOWN and last + 1 < len(ends):
                    goes_on = min(
                        max((after_i if last > first else after_b)[start + last, key], 0), 1
                    )
                    rows.append((at, ends[first], ends[last + 1], key, chance * (1 - goes_on)))
                    chance, last = chance * goes_on, last + 1
        found = pd.DataFrame(
            np.reshape(rows, (-1, 5)), columns=["task", "start", "end", "type", "probability"]
        )
        found = found[found["probability"] > _LEAST_SHOWN].astype(
            dict.fromkeys(found.columns[:4], int)
        )
        found = found.assign(kept=_disjoint(found)).reset_index(drop=True)
        unseen = (unseen - np.bincount(found["task"], found["probability"], data.n_tasks)).clip(0)
        consensus: list[Any] = [[] for _ in tasks]
        known: list[dict[Span, float]] = [{} for _ in tasks]
        for at, start, end, key, chance, kept in found.itertuples(index=False):
            consensus[at] += [[start, end, *names[key][1]]] * kept
            known[at][start, end, names[key][0]] = chance
        hits, drawn, there = np.zeros((3, data.n_labels))
        for task, chances in zip(tasks, known, strict=True):
            for label, spans in zip(task.labels, task.answers, strict=False):
                hits[label] = sum(chances.get(span, 0.0) for span in spans)
                drawn[label], there[label] = len(spans), sum(chances.values())
        every = np.arange(data.n_labels)
        workers = {"miss_rate": rate(problem, every, there - hits, there)}
        workers["false_rate"] = rate(problem, every, drawn - hits, drawn)
        missed = all_miss(problem, workers["miss_rate"])
        unseen += missed * found["probability"].sum() / data.n_tasks
        confidence = expected_f1(found, found["probability"].to_numpy(), unseen)
        found["type"] = np.array([next(iter(name), "") for _, name in names], object)[found["type"]]
        typed = any(name for _, name in names)
        return Assembled(
            consensus, confidence, found if typed else found.drop(columns="type"), workers
        )


def _tag_odds(values: Values) -> jax.Array:
    """Each tag's log odds against O: by worker, by state, by what the worker was in just before (no
    span, one of the true type, or one of another), and by tag."""
    true_tag = _tag_of(np.arange(2 * (n := len(values["type_share"])) + 1), n)
    odds = (_USUAL + values["tagging"] + values["worker_tagging"])[:, true_tag][:, :, [0, 1, 1]]
    odds = odds.at[:, 1:, :, 1:].add(jnp.tile(values["worker_marking"], 2)[..., None, None])
    odds = odds.at[:, 1:, 2].add(values["mistyped"][true_tag[1:] - 1])
    return odds - odds[..., :1]


def _emissions(data: ModelData, values: Values) -> jax.Array:
    """Vote by state: the log probability of the worker's tag, and where it is B, of its type."""
    n, (label, said, last) = len(values["type_share"]), (data.extra[k][:, None] for k in _VOTE)
    worker, states, tag = data.worker[label], np.arange(2 * n + 1), _tag_of(said, n)
    odds, keen = _tag_odds(values), values["answer_marking"]
    total = jnp.log1p(
        jnp.exp(keen)[:, None, None] * jnp.exp(odds[..., 1:]).sum(axis=3)[data.worker]
    )
    before = (last > 0) * (1 + ((last - states) % n > 0))
    tagging = (
        odds[worker, states, before, tag] + keen[label] * (tag > _O) - total[label, states, before]
    )
    knack = (values["typing"] + values["worker_typing"])[:, None] * np.eye(n + 1, n, -1)
    typing = log_softmax(values["mixups"] + values["worker_leaning"][:, None] + knack)
    typing = (tag == _B) * typing[worker[:, 0], :, (said[:, 0] - 1) % n]
    return data.worth[label] * (tagging + jnp.hstack([typing, typing[:, 1:]]))


def _log_right(data: ModelData, values: Values) -> jax.Array:
    """The log chance of the right tag, summed over the states and the workers who have labels."""
    n, logs = len(values["type_share"]), log_softmax(_tag_odds(values))
    rows = logs[:, :1, :2, _O], logs[:, 1 : n + 1, :2, _B], logs[:, n + 1 :, 1:2, _I]
    busy = jax.ops.segment_sum(data.worth, data.worker, data.n_workers) > 0
    return busy @ jnp.asarray(sum(own.sum(axis=(1, 2)) for own in rows))


def _tag_of(state: Any, n_types: int) -> Any:
    return (state + n_types - 1) // n_types


def _disjoint(found: pd.DataFrame) -> np.ndarray:
    """Which spans to keep: the likeliest first, unless one that is kept overlaps it."""
    kept, taken = np.zeros(len(found), bool), dict[int, list[tuple[int, int]]]()
    task, start, end, chance = (found[k].tolist() for k in ("task", "start", "end", "probability"))
    for at in np.argsort(-np.round(chance, 9), stable=True):
        others = taken.setdefault(task[at], [])
        if chance[at] > KEPT and not any(a < end[at] and start[at] < b for a, b in others):
            others.append((start[at], end[at]))
            kept[at] = True
    return kept
