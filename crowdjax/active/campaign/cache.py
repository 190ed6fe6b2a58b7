"""What a campaign works out from its books: the labels, the policy's belief, and the fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from crowdjax.active import fits
from crowdjax.active.campaign import recommend, validation
from crowdjax.active.campaign.state import Books
from crowdjax.active.policies.named import Policy
from crowdjax.active.policies.rules import Stop
from crowdjax.active.scores.base import Belief
from crowdjax.active.scores.cautious import Cautious
from crowdjax.active.scores.derived import Information, derive
from crowdjax.core.annotations import Annotations, Kind
from crowdjax.core.protocols.model import Model
from crowdjax.core.units import Units
from crowdjax.errors import DataError, ModelError, notice
from crowdjax.kinds import recoding
from crowdjax.results.fitted import Fit

_GUESS = "The labels are read as {} so far. Declare kind, scale or classes."


class Tracker:
    """Each result is kept until the labels, tasks or workers change."""

    def __init__(self, policy: Policy, model: Model | None) -> None:
        self.policy, self.model = policy, model
        self._kept: dict[str, tuple[Any, Any]] = {}
        self._refit: recommend.Refit | None = None
        self._said: set[str] = set()

    @property
    def expected(self) -> Kind | None:
        """The kind of label that saves guessing."""
        return self.model.kind if self.model else self.policy.score._kind

    def check(self, books: Books) -> None:
        """Refuse labels that the model or the policy could not take, and fix the units when due."""
        declared = books.settings.get("kind", "ordinal")
        for name, kind in (("model", self.expected), ("policy", self.policy.score._kind)):
            if declared not in ("ordinal", kind) and kind is not None:
                name = name if self.model else "policy"
                raise ModelError(f"The {name} is for {kind} labels, but these are {declared}.")
        if not books.n_labels:
            return
        data = self.data(books)
        rules, seen = self._bound(data)
        if data.kind != "continuous" or fits.has_scale(data):
            return
        if "units" not in books.settings and data.n_labels >= fits.LABELS_FOR_UNITS:
            both = {name: fits.units(data, name == "range") for name in ("range", "robust")}
            books.record("settings", units={k: np.array(v[:2]).tolist() for k, v in both.items()})
        if "units" in books.settings and (rules.score.observed_range or self._by_range):
            beyond = np.abs(self._units(books, seen, True).standardise(data.label)) > 3 + 1e-9
            if beyond.any():
                self._say(
                    "Some labels are outside the range of the first ones, which fixed the "
                    "campaign's scale, and no consensus can leave that range. Declare scale."
                )

    def data(self, books: Books) -> Annotations:
        data: Annotations = self._keep(
            "data", books, lambda: validation.annotations(books, self.expected)
        )
        if data.guessed and not self.expected and data._first_text is None:
            self._say(_GUESS.format(data.kind))
        return data

    def guessed(self, data: Annotations) -> None:
        """`read` has already given notice of its guess."""
        self._said.add(_GUESS.format(data.kind))

    def fit(self, books: Books, fitting: Callable[..., Fit] = fits.fit_in_units) -> Fit:
        if not books.n_labels:
            raise DataError("The campaign has no label to fit yet.")
        data = self.data(books)
        fixed = self._units(books, data, self._by_range) if "units" in books.settings else None
        fit: Fit = self._keep(
            "fit", books, lambda: fitting(data, self.model, books.settings["seed"], fixed)
        )
        return fit

    def state(self, books: Books) -> tuple[Policy, Belief]:
        """The policy, with its score made ready for the labels so far, and what that believes."""
        with jax.enable_x64(True):
            state: tuple[Policy, Belief] = self._keep("state", books, lambda: self._state(books))
        return state

    def _state(self, books: Books) -> tuple[Policy, Belief]:
        if not books.n_labels:
            return self._blank(books)
        if isinstance(self.policy.score, Information):
            fit, sizes = self.fit(books, fits.provisional), recommend.sizes_of(books, 0)
            derived, belief = derive(self.policy.score, fit, sizes, books.settings["seed"])
            return replace(self.policy, score=derived), belief
        rules, data = self._bound(self.data(books))
        score, units = rules.score, None
        if score._kind == "continuous":
            units = self._units(books, data, score.observed_range)
        else:
            data = self._with_rival(data)
        self._refit = recommend.refit(score, books, data, units, self._refit)
        return rules, self._refit.belief

    def _blank(self, books: Books) -> tuple[Policy, Belief]:
        """Before any label, when even their kind may be unknown."""
        settings = books.settings
        score = Cautious() if isinstance(self.policy.score, Information) else self.policy.score
        score = score.bind(settings.get("kind", self.expected) or "continuous", self.model)
        width = len(settings.get("attributes", "1"))
        if score._kind == "categorical":
            width = len(settings.get("classes", "01"))
        belief = score._start(recommend.sizes_of(books, width))
        return replace(self.policy, score=score), belief

    def _bound(self, data: Annotations) -> tuple[Policy, Annotations]:
        if isinstance(self.policy.score, Information):
            return Policy(Cautious(), self.policy.choice, Stop()).bind(data, self.model)
        return self.policy.bind(data, self.model)

    def _with_rival(self, data: Annotations) -> Annotations:
        if data.classes is not None and len(data.classes) == 1:
            return replace(data, classes=data.classes.astype(object).insert(1, recoding.OTHER))
        return data

    @property
    def _by_range(self) -> bool:
        return self.model is not None and self.model.observed_range

    def _units(self, books: Books, data: Annotations, observed_range: bool) -> Units:
        if "units" not in books.settings or fits.has_scale(data):
            return fits.units(data, observed_range)
        return Units(
            *map(np.array, books.settings["units"]["range" if observed_range else "robust"])
        )

    def _keep(self, name: str, books: Books, compute: Callable[[], Any]) -> Any:
        """Events replace the containers that they change, so their identity tells what is stale."""
        sources = books.labels, books.tasks.ids, books.workers.ids, books.tasks.described
        reading = [books.settings.get(name) for name in ("kind", "scale", "classes")]
        (before, how), result = self._kept.get(name, (((None,) * len(sources), None), None))
        if how != reading or any(a is not b for a, b in zip(sources, before, strict=True)):
            result = compute()
            self._kept[name] = (sources, reading), result
        return result

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            notice(message)
