"""What a campaign works out from its state: the labels, the policy's belief, and the fit."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from crowdjax.active import beliefs
from crowdjax.active.campaign import labelset
from crowdjax.active.campaign.state import CampaignState, Told
from crowdjax.active.items.order import goal_of
from crowdjax.active.policies.named import Policy, has_classes
from crowdjax.core.annotations import Annotations, Kind
from crowdjax.core.options import Options
from crowdjax.core.protocols.kind import find_kind
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.score import Belief, Sizes, WarmStart
from crowdjax.core.units import HALF_RANGE, Units
from crowdjax.engines.runtime.loop import iterate, to_host
from crowdjax.errors import DataError, ModelError, notice
from crowdjax.kinds.items.base import Items
from crowdjax.models.warm import Refresh, buffered
from crowdjax.results.fitted import Fit

_GUESS = "The labels are read as {} so far. Declare kind, scale or classes."
# Labels times sweeps, for a cold and a warm belief. It bounds the wait for a request on a large
# campaign, at the price of a belief that lags; the next request carries the sweeps on.
_LABELS_SWEPT = 4_000_000, 100_000
_SWEEPS = 15, 200  # the fewest and the most that this allows, whatever the size
_STILL = 1e-3  # a judgement: a belief that moves less than this ranks pairs well enough

# From this many labels on, new ones are only added to what was worked out from the old. It is
# worked out afresh once they have grown by this share.
_LARGE, _GROWTH = 20_000, 0.01

Kept = TypeVar("Kept")


class _Warm(NamedTuple):
    """A belief, how it read the labels, how many it has seen, and how many it has swept."""

    how: object
    belief: Belief
    seen: int
    swept: int


class Cache:
    """Each result is kept until the labels, gold, tasks, workers or bans change."""

    def __init__(self, policy: Policy, model: Model | None) -> None:
        self.policy, self.model = policy, model
        self._kept: dict[object, tuple[Any, Any]] = {}
        self._warm: _Warm | None = None
        self._read: tuple[object, Told, Annotations] | None = None
        self._warned: Fit | None = None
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
        if isinstance(own, Items):
            return self._check_items(state, own)
        if given := [name for name in ("top", "set_size") if name in state.settings]:
            raise DataError(f"{given[0]} is for comparisons and rankings. Say which, with kind.")
        if own.columns or not own.by_task:
            raise own.cannot("campaigns, which keep one label for each task and worker")
        if state.settings.get("target", 0) >= 1 and self.of_classes(state):
            raise DataError("For classes, the target is an accuracy under 1, such as 0.9.")
        if not state.n_labels:
            return
        data = self.data(state)
        bound = self._bound(data)
        bound.labels(data)
        if beliefs.has_scale(data):
            return
        if "units" not in state.settings and data.n_labels >= beliefs.LABELS_FOR_UNITS:
            if (by_range := beliefs.units(data, data.kind, True)) is None:
                return
            both = {"range": by_range, "robust": beliefs.units(data, data.kind, False) or by_range}
            state.record("settings", units={k: np.array(v[:2]).tolist() for k, v in both.items()})
        clipped = [own for own in (bound.model, self.model) if own and own.observed_range]
        fixed = _fixed_units(state, clipped[0]) if clipped else None
        if fixed and (np.abs(fixed.standardise(data.label)) > HALF_RANGE + 1e-9).any():
            self._say(
                "Some labels are outside the range of the first ones, which fixed the campaign's "
                "scale, and no consensus can leave that range. Declare scale."
            )

    def _check_items(self, state: CampaignState, kind: Items) -> None:
        settings = state.settings
        goal_of(self.policy, None)
        if settings.get("target", 0) >= 1:
            raise DataError("For items, the target is an accuracy under 1, such as 0.9.")
        size = settings.get("set_size", kind.set_size)
        if size != kind.set_size and (kind.set_size == 2 or settings["restricted"] or size < 2):
            raise DataError(
                "set_size is 2 or more, and is for rankings of sets that are not given."
            )
        if len(state.pair_costs):
            raise DataError("Costs by pair are for single tasks. Give items a price by worker.")

    def data(self, state: CampaignState) -> Annotations:
        """The labels so far, with every task and worker of the campaign."""
        data = self._with_gold(state)[0]
        if data.guessed and not self.expected and data.first_text is None:
            self._say(_GUESS.format(data.kind))
        return data

    def of_classes(self, state: CampaignState) -> bool | None:
        """Whether the fit's error is a share of tasks; None if no label or setting has told."""
        kind = self.data(state).kind if state.n_labels else state.settings.get("kind")
        if (kind := (self.model and self.model.kind) or kind or self.expected) is None:
            return None
        return bool({"classes", "lists", "ranks", "answers"} & {*find_kind(kind).shows})

    def counted(self, state: CampaignState) -> tuple[Annotations, np.ndarray | None]:
        """Those of workers who are not banned, and the gold."""
        data, gold = self._with_gold(state)
        return data.take(np.asarray(state.counted)) if state.banned else data, gold

    def _with_gold(self, state: CampaignState) -> tuple[Annotations, np.ndarray | None]:
        return self.keep("data", state, lambda: labelset.with_gold(state, self._labels(state)))

    def _labels(self, state: CampaignState) -> Annotations:
        data, old = None, self._read
        if (
            old
            and old[2].n_labels >= _LARGE
            and old[0] == _reading(state)
            and state.told.follows(old[1])
        ):
            data = labelset.extended(state, old[2])
        data = data or labelset.annotations(state, self.expected)
        self._read = _reading(state), state.told, data
        return data

    def recent(self, name: str, state: CampaignState, compute: Callable[[], Kept]) -> Kept:
        """What is worked out from a whole fit, and may lag a little in a large campaign."""
        terms = state.settings, state.gold, state.banned, state.offered, state.tasks.active
        (before, n, n_workers), result = self._kept.get(
            ("recent", name), (((None,) * len(terms), 0, 0), None)
        )
        now = state.n_labels, int(state.askable.sum())
        close = (n, n_workers) == now or _LARGE <= n <= state.n_labels < n * (1 + _GROWTH)
        if not close or any(a is not b for a, b in zip(terms, before, strict=True)):
            result = compute()
            self._kept["recent", name] = (terms, *now), result
        return result

    def guessed(self, data: Annotations) -> None:
        """`read` has already given notice of its guess."""
        self._said.add(_GUESS.format(data.kind))

    def fit(self, state: CampaignState, *, quietly: bool = False) -> Fit:
        """The campaign's model, fitted to the labels so far."""
        if not state.n_counted:
            banned = ", as all are banned workers'" * bool(state.n_labels)
            raise DataError(f"The campaign has no label to fit yet{banned}.")
        fit = self._fit(state, self.model)
        if not quietly and self._warned is not fit:
            self._warned = beliefs.warn_of(fit)
        return fit

    @jax.enable_x64(True)
    def belief(self, state: CampaignState) -> tuple[Policy, Belief]:
        """The policy, with its score made ready for the labels so far, and what that reads."""
        return self.keep("belief", state, lambda: self._believe(state))

    def _fit(self, state: CampaignState, model: Model | None) -> Fit:
        given = model, state.settings["seed"], _fixed_units(state, model)
        return self.keep(("fit", model), state, lambda: beliefs.refit(self.counted(state), *given))

    def _believe(self, state: CampaignState) -> tuple[Policy, Belief]:
        settings = state.settings
        if not state.n_counted:  # even their kind may be unknown
            kind = settings.get("kind", self.expected) or Model.kind
            bound = beliefs.bind(self.policy, kind, self.model, attributes="attributes" in settings)
            policy, blank = bound.before_labels(kind)
            columns = ("classes", "01") if has_classes(blank.model.kind) else ("attributes", "1")
            width = 2 if "lists" in find_kind(kind).shows else len(settings.get(*columns))
            return policy, blank.prior_belief(state.sizes(width))
        policy, model, algorithm = bound = self._bound(self.data(state))
        if algorithm is not None:
            return policy, self._swept(state, algorithm, *bound.known(*self.counted(state)))
        fit = self._fit(state, model)
        return policy, beliefs.of_fit(policy.score, fit, state.sizes(), settings["seed"])

    def _swept(
        self, state: CampaignState, algorithm: WarmStart, data: Annotations, gold: np.ndarray | None
    ) -> Belief:
        """Sweep until the belief stands still: from the last, if that read labels the same way."""
        model, label = algorithm.model, beliefs.label_array(algorithm.model, data)
        fixed = None if beliefs.has_scale(data) else _fixed_units(state, model)
        if units := fixed or beliefs.units(data, model.kind, model.observed_range):
            label, gold = (
                units.standardise(label),
                None if gold is None else units.standardise(gold),
            )
        # Where one class alone was seen, a second stands for whatever else a task could be.
        sizes = state.sizes(max(beliefs.width(model, data), 2 * has_classes(model.kind)))
        classes = None if data.classes is None else data.classes.tolist()
        how = algorithm, sizes.width, classes, state.banned, state.gold
        old, n = self._warm if self._warm and self._warm.how == how else None, data.n_labels
        belief = (
            algorithm.prior_belief(sizes) if old is None else _grown(old.belief, algorithm, sizes)
        )
        if old is not None and _LARGE <= old.swept > n / (1 + _GROWTH):
            new = (column[old.seen :] for column in (data.task, data.worker, label))
            if (absorbed := algorithm.absorb(belief, *new)) is not None:
                self._warm = old._replace(belief=absorbed, seen=n)
                return absorbed
        if old is not None:
            fresh = np.bincount(data.worker[old.swept :], minlength=sizes.n_workers) > 0
            belief = algorithm.restart(belief, fresh)
        cap = int(np.clip(_LABELS_SWEPT[old is not None] // n, *_SWEEPS))
        evidence, quiet = buffered(data, label, sizes, gold), Options(progress=False)
        belief, _ = iterate(Refresh(algorithm), evidence, belief, quiet, cap=cap, tolerance=_STILL)
        self._warm = _Warm(how, to_host(belief), n, n)
        return self._warm.belief

    def _bound(self, data: Annotations) -> beliefs.Bound:
        return beliefs.bind(self.policy, data.kind, self.model, attributes=bool(data.attributes))

    def keep(self, name: object, state: CampaignState, compute: Callable[[], Kept]) -> Kept:
        """Events replace the containers that they change, so their identity tells what is stale."""
        described = state.tasks.features, state.workers.features, state.workers.groups
        ids, reading = (state.tasks.ids, state.workers.ids), _reading(state)
        sources = state.labels, state.gold, state.banned, *ids, *described
        (before, how), result = self._kept.get(name, (((None,) * len(sources), None), None))
        if how != reading or any(a is not b for a, b in zip(sources, before, strict=True)):
            result = compute()
            self._kept[name] = (sources, reading), result
        return result

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            notice(message)


def _fixed_units(state: CampaignState, model: Model | None) -> Units | None:
    """The model's standardisation, once the first labels have fixed it."""
    by_range = model is not None and model.observed_range
    fixed = state.settings.get("units", {}).get("range" if by_range else "robust")
    return None if fixed is None else Units(*map(np.array, fixed))


def _reading(state: CampaignState) -> list[Any]:
    return [state.settings.get(name) for name in ("kind", "scale", "classes")]


def _grown(belief: Belief, algorithm: WarmStart, sizes: Sizes) -> Belief:
    """With the prior's rows for any further tasks, workers and labels."""

    def grow(old: np.ndarray, prior: np.ndarray) -> np.ndarray:
        return old if old.shape == prior.shape else np.concatenate([old, prior[len(old) :]])

    return Belief(*jax.tree.map(grow, belief, algorithm.prior_belief(sizes)))
