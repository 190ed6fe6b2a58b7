"""What to ask for next: how large a round is, and when a campaign is over."""

import math
from dataclasses import replace

from jax.sharding import Mesh

from crowdjax.active.campaign.cache import Cache
from crowdjax.active.campaign.progress import outlook
from crowdjax.active.campaign.recommend import Recommender
from crowdjax.active.campaign.state import CampaignState
from crowdjax.active.policies.selection import EXHAUSTED, SETTLED

MIN_BATCH = "min_batch"

Requests = list[tuple[int, int, float, float]]

_TESTS = 3  # labels for each gold task, or as many as other tasks have, to check a target by
_SMALLEST = 0.05  # of the tasks: the default smallest round
# The share of the labels still needed that each round buys. The first rounds are cautious, as they
# also show who is good; the later ones overshoot, and then the smallest round doubles each time, so
# that the campaign ends.
_SHARES = (0.5, 0.5, 0.7, 0.9, 1.2, 1.6)
_GROWTH = 0.5  # the most that a round adds to the labels in hand, as forecasts from few are poor


def next_requests(
    cache: Cache, state: CampaignState, who: int | None, mesh: Mesh | None, n: int
) -> tuple[Requests, str | None]:
    """Up to `n` requests, as `Recommender` has them; and if there is none, the reason."""
    smallest = state.settings.get("min_batch")
    if "target" not in state.settings:
        recommender = Recommender(cache, state, who, mesh)
        if smallest is None or state.pending or not state.n_labels:
            return _ended(recommender, n)
        whole = recommender if who is None else Recommender(cache, state, None, mesh)
        requests, reason = _ended(whole, max(n, smallest) if who is None else smallest)
        if len(requests) < smallest:
            return [], MIN_BATCH if requests else reason
        return (requests[:n], None) if who is None else _ended(recommender, n)
    view = outlook.of(cache, state)
    if view.end:
        return [], view.end
    smallest = smallest or math.ceil(_SMALLEST * state.tasks.active.sum())
    turn = state.n_rounds - bool(state.pending)
    late = min(max(turn - len(_SHARES), -1), 20)
    wanted = max(_SHARES[min(turn, len(_SHARES) - 1)] * view.needed, smallest * 2 ** (late + 1))
    size = math.ceil(min(wanted, _GROWTH * state.n_labels))
    size = max(smallest, size, view.unlabelled + len(state.gold) * bool(view.unlabelled))
    tests = max(_TESTS, math.ceil(state.n_labels / len(state.tasks)))
    recommender = Recommender(cache, state, who, mesh, tests)
    stop = replace(recommender.policy.stop, tau=None, delta=None)
    recommender.policy = replace(recommender.policy, stop=stop)
    requests, reason = _ended(recommender, min(n, max(size - len(state.pending), 0)))
    return requests, outlook.OUT_OF_REACH if reason in (SETTLED, EXHAUSTED) else reason


def _ended(recommender: Recommender, n: int) -> tuple[Requests, str | None]:
    reason = recommender.recommend(n)
    return recommender.requests, None if recommender.requests else reason
