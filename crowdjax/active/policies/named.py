"""A policy is a score, a choice rule and a stopping rule. Here are the ones with names."""

import copy
from dataclasses import dataclass, fields, replace
from typing import Any

from crowdjax.active.policies.rules import AtRandom, BestPair, Choice, InTurn, Stop, WorstTask
from crowdjax.active.scores.base import Score
from crowdjax.active.scores.cautious import Cautious
from crowdjax.active.scores.derived import Information
from crowdjax.active.scores.published import Honesty, Kara, Lindley
from crowdjax.core.annotations import Annotations
from crowdjax.core.protocols.model import Model
from crowdjax.errors import ModelError, quote, suggestion
from crowdjax.kinds import recoding


@dataclass(frozen=True)
class Policy:
    """Which task to buy a label for, from which worker, and when to stop.

    Example:
        >>> Policy(Kara(), WorstTask(suppression=5, exploration=0.75), Stop(tau=10)) == policy(
        ...     "o-cbs+"
        ... )
        True
    """

    score: Score
    choice: Choice
    stop: Stop = Stop()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        for name, base in (("score", Score), ("choice", Choice), ("stop", Stop)):
            if not isinstance(part := getattr(self, name), base):
                raise ModelError(f"A policy's {name} must be one from cj.active, not {part!r}.")

    def bind(self, data: Annotations, model: Model | None) -> tuple["Policy", Annotations]:
        """The policy made ready for these labels, and the labels as its score takes them."""
        score, name = self.score.bind(data.kind, model), f"The score {type(self.score).__name__}"
        if data.attributes and not score._several_attributes:
            raise ModelError(f"{name} takes one attribute. For several, use the policy auto.")
        data = recoding.as_kind(data, score._kind or data.kind, name)
        own, other = ("tau", "delta") if score._kind == "continuous" else ("delta", "tau")
        only_other = getattr(self.stop, own) is None and getattr(self.stop, other) is not None
        if only_other and self.score._kind is not None:
            raise ModelError(f"{name} reads these labels as {score._kind}: stop by {own}.")
        return replace(self, score=score), data

    def _unpriced(self) -> "Policy":
        """Where there are no costs, a label counts 1 toward the budget and takes off no reward."""
        if not isinstance(self.choice, BestPair):
            return self
        return replace(self, choice=replace(self.choice, cost_weight=None))

    def _dialled(self) -> dict[str, float]:
        """The settings that can change without compiling again."""
        dials = ((part, name) for part in (self.choice, self.stop) for name in part._dials)
        return {name: float(value) for part, name in dials if (value := getattr(part, name))}

    def _with(self, dials: dict[str, Any]) -> "Policy":
        """With those settings replaced unchecked, by placeholders or by traced values."""
        choice, stop = copy.copy(self.choice), copy.copy(self.stop)
        for part in (choice, stop):
            vars(part).update({name: dials[name] for name in part._dials if name in dials})
        return replace(self, choice=choice, stop=stop)


_ENOUGH = Stop(tau=30.0, delta=-0.03, min_labels=2, max_labels=30)
_TAU, _DELTA = Stop(tau=10.0), Stop(delta=-0.01)

NAMED = {
    "auto": Policy(Cautious(), BestPair(epsilon=0.05), _ENOUGH),
    "information": Policy(Information(), BestPair(), _ENOUGH),
    "least-confident": Policy(Cautious(), WorstTask("random"), _ENOUGH),
    "random": Policy(Cautious(), AtRandom()),
    "fixed-k": Policy(Cautious(), AtRandom(), Stop(max_labels=5)),
    "o-cbs": Policy(Kara(), WorstTask(suppression=5.0), _TAU),
    "o-cbs+": Policy(Kara(), WorstTask(suppression=5.0, exploration=0.75), _TAU),
    "o-cbs-random": Policy(Kara(), AtRandom(), _TAU),
    "o-cbs-random-worker": Policy(Kara(), WorstTask("random"), _TAU),
    "o-cbs-least-loaded": Policy(Kara(), WorstTask("least-loaded"), _TAU),
    "lindley-avg": Policy(Lindley(), BestPair(cost_weight=1.0), _DELTA),
    "lindley-okg": Policy(Lindley(optimistic=True), BestPair(cost_weight=1.0), _DELTA),
    "seq-random": Policy(Lindley(), AtRandom(), _DELTA),
    "seq-welinder": Policy(Lindley(), AtRandom(screen=True), _DELTA),
    "welinder-perona": Policy(Honesty(), InTurn(), Stop(tau=10.0, max_labels=15)),
}
_OTHER_NAMES = {"lindley": "lindley-avg", "o-cbs-plus": "o-cbs+"}


def policy(name: str | Policy = "auto", **settings: Any) -> Policy:
    """A policy by name, with any settings of its three parts changed.

    Example:
        >>> policy("o-cbs+", exploration=0.5, tau=12).stop.tau
        12
    """
    whole = name if isinstance(name, Policy) else _named(name)
    parts = vars(whole)
    owners = {setting.name: role for role, part in parts.items() for setting in fields(part)}
    if unknown := settings.keys() - owners.keys():
        raise ModelError(
            f"This policy has no setting {quote(min(unknown))}. It has {', '.join(owners)}."
        )
    return Policy(
        **{
            role: replace(part, **{k: v for k, v in settings.items() if owners[k] == role})
            for role, part in parts.items()
        }
    )


def _named(given: Any) -> Policy:
    name = str(given).strip().lower().replace("_", "-")
    if (name := _OTHER_NAMES.get(name, name)) not in NAMED:
        raise ModelError(
            f"There is no policy {quote(given)}. {suggestion(name, NAMED)}"
            f"The policies are {', '.join(NAMED)}."
        )
    return NAMED[name]
