"""Bans, by hand or by rule. A banned worker's labels stay in the state, and are not counted."""

import numpy as np

from crowdjax.active.campaign.cache import Cache
from crowdjax.active.campaign.state import CampaignState
from crowdjax.errors import DataError, listing, notice


def ban(state: CampaignState, workers: np.ndarray, by: str) -> None:
    """Those who are banned already stay as they are."""
    if len(workers := workers[~state.is_banned[workers]]):
        state.record("ban", worker=workers, by=by)
        task, worker = state.pending_pairs[:, np.isin(state.pending_pairs[1], workers)]
        state.record("cancel", task=task, worker=worker, closed=False)


def lift(state: CampaignState, workers: np.ndarray) -> None:
    """To do so twice is harmless, but one who was never banned is probably a slip."""
    if never := [j for j in workers.tolist() if j not in {*state.banned, *state.pardoned}]:
        raise DataError(f"There is no ban on {listing(state.workers.ids[j] for j in never)}.")
    if len(workers := workers[state.is_banned[workers]]):
        state.record("ban", worker=workers, by=None)


def find(cache: Cache, state: CampaignState) -> np.ndarray:
    """Those whom the rule would ban now."""
    if (standard := state.settings.get("ban_below")) is None or not state.n_counted:
        return np.zeros(0, int)

    def flagged() -> np.ndarray:
        return np.flatnonzero(cache.fit(state, quietly=True).contents.skill.flagged(standard))

    spared = [*state.banned, *state.pardoned]
    return np.setdiff1d(cache.recent("flagged", state, flagged), spared).astype(int)


def apply_rule(cache: Cache, state: CampaignState) -> None:
    if len(workers := find(cache, state)):
        ban(state, workers, "rule")
        names = listing(state.workers.ids[j] for j in workers)
        notice(f"Banned {names}, as below {state.settings['ban_below']:g}. unban undoes that.")
