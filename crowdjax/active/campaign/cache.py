"""What a campaign works out from its state: the labels, the policy's belief, and the fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

import jax
import numpy as np

from crowdjax.active import beliefs
from crowdjax.active.campaign import recommend, validation
from crowdjax.active.campaign.state import CampaignState
from crowdjax.active.policies.named import Policy, has_classes
from crowdjax.core.annotations import Annotations, Kind
from crowdjax.core.protocols.kind import find_kind
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.score import Belief
from crowdjax.core.units import HALF_RANGE, Units
from crowdjax.errors import DataError, ModelError, notice
from crowdjax.kinds import recoding
from crowdjax.results.fitted import Fit

_GUESS = "The labels are read as {} so far. Declare kind, scale or classes."

Kept = TypeVar("Kept")


class Cache:
    """Each result is kept until the labels, tasks or workers change."""

    def __init__(self, policy: Policy, model: Model | None) -> None:
        self.policy, self.model = policy, model
        self._kept: dict[object, tuple[Any, Any]] = {}
        self._warm: recommend.Warm | None = None
        self._said: set[str] = set()

    @property
    def expected(self) -> Kind | None:
        """The kind of label that saves guessing."""
        return self.model.kind if self.model else self.policy.score.kind

    def check(self, state: CampaignState) -> None:
        """Refuse labels that the model or the policy could not take, and fix the units when due."""
        declared = state.settings.get("kind")
        for name, kind in (("model", self.expected), ("policy", self.policy.score.kind)):
            if declared and kind and not find_kind(declared).under(kind):
                name = name if self.model else "policy"
                raise ModelError(f"The {name} is for {kind} labels, but these are {declared}.")
        own = find_kind(declared or self.expected or Model.kind)
        if own.columns or not own.by_task:
            raise own.cannot("campaigns, which keep one label for each task and worker")
        if not state.n_labels:
            return
        data = self.data(state)
        bound = self._bound(data)
        bound.labels(data)
        if beliefs.has_scale(data) or (by_range := beliefs.units(data, data.kind, True)) is None:
            return
        if "units" not in state.settings and data.n_labels >= beliefs.LABELS_FOR_UNITS:
            both = {"range": by_range, "robust": beliefs.units(data, data.kind, False) or by_range}
            state.record("settings", units={k: np.array(v[:2]).tolist() for k, v in both.items()})
        if "units" in state.settings and any(
            m and m.observed_range for m in (bound.model, self.model)
        ):
            fixed = Units(*map(np.array, state.settings["units"]["range"]))
            if (np.abs(fixed.standardise(data.label)) > HALF_RANGE + 1e-9).any():
                self._say(
                    "Some labels are outside the range of the first ones, which fixed the "
                    "campaign's scale, and no consensus can leave that range. Declare scale."
                )

    def data(self, state: CampaignState) -> Annotations:
        data = self._keep("data", state, lambda: validation.annotations(state, self.expected))
        if data.guessed and not self.expected and data.first_text is None:
            self._say(_GUESS.format(data.kind))
        return data

    def guessed(self, data: Annotations) -> None:
        """`read` has already given notice of its guess."""
        self._said.add(_GUESS.format(data.kind))

    def fit(self, state: CampaignState) -> Fit:
        if not state.n_labels:
            raise DataError("The campaign has no label to fit yet.")
        return self._fit(state, self.model, beliefs.fit_in_units)

    def belief(self, state: CampaignState) -> tuple[Policy, Belief]:
        """The policy, with its score made ready for the labels so far, and what that reads."""
        with jax.enable_x64(True):
            return self._keep("belief", state, lambda: self._believe(state))

    def _fit(self, state: CampaignState, model: Model | None, fitting: Callable[..., Fit]) -> Fit:
        arguments = self.data(state), model, state.settings["seed"], _fixed_units(state, model)
        return self._keep(("fit", model), state, lambda: fitting(*arguments))

    def _believe(self, state: CampaignState) -> tuple[Policy, Belief]:
        settings = state.settings
        if not state.n_labels:  # even their kind may be unknown
            kind = settings.get("kind", self.expected) or Model.kind
            bound = beliefs.bind(self.policy, kind, self.model, attributes="attributes" in settings)
            policy, algorithm = bound.before_labels(kind)
            discrete = has_classes(algorithm.model.kind)
            width = len(
                settings.get("classes", "01") if discrete else settings.get("attributes", "1")
            )
            return policy, algorithm.prior_belief(recommend.sizes_of(state, width))
        policy, model, algorithm = bound = self._bound(self.data(state))
        if algorithm is None:
            fit, sizes = self._fit(state, model, beliefs.provisional), recommend.sizes_of(state, 0)
            return policy, beliefs.of_fit(policy.score, fit, sizes, settings["seed"])
        data, model = bound.labels(self.data(state)), algorithm.model
        units = None if beliefs.has_scale(data) else _fixed_units(state, model)
        if (units := units or beliefs.units(data, model.kind, model.observed_range)) is None:
            data = _with_rival(data)
        sizes = recommend.sizes_of(state, beliefs.width(model, data))
        self._warm = recommend.refresh(algorithm, sizes, data, units, self._warm)
        return policy, self._warm.belief

    def _bound(self, data: Annotations) -> beliefs.Bound:
        return beliefs.bind(self.policy, data.kind, self.model, attributes=bool(data.attributes))

    def _keep(self, name: object, state: CampaignState, compute: Callable[[], Kept]) -> Kept:
        """Events replace the containers that they change, so their identity tells what is stale."""
        sources = state.labels, state.tasks.ids, state.workers.ids, state.tasks.described
        reading = [state.settings.get(name) for name in ("kind", "scale", "classes")]
        (before, how), result = self._kept.get(name, (((None,) * len(sources), None), None))
        if how != reading or any(a is not b for a, b in zip(sources, before, strict=True)):
            result = compute()
            self._kept[name] = (sources, reading), result
        return cast(Kept, result)

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            notice(message)


def _fixed_units(state: CampaignState, model: Model | None) -> Units | None:
    """The model's standardisation, once the first labels have fixed it."""
    fixed = state.settings.get("units", {}).get(
        "range" if model and model.observed_range else "robust"
    )
    return None if fixed is None else Units(*map(np.array, fixed))


def _with_rival(data: Annotations) -> Annotations:
    if data.classes is not None and len(data.classes) == 1:
        return replace(data, classes=data.classes.astype(object).insert(1, recoding.OTHER))
    return data
