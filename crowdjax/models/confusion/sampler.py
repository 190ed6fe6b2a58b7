"""Gibbs sampling for the one-coin, two-coin and Dawid-Skene models: every Dirichlet, then every
task's class."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import Options
from crowdjax.core.posterior import Posterior
from crowdjax.engines import gibbs
from crowdjax.engines.gibbs import Draw
from crowdjax.engines.runtime.loop import to_device
from crowdjax.engines.runtime.prng import SplitMix
from crowdjax.engines.runtime.rows import settle
from crowdjax.engines.runtime.shards import Shards
from crowdjax.models.confusion import updates as confusion
from crowdjax.models.confusion.updates import Conjugate, Inputs


@dataclass(frozen=True)
class Kernel:
    model: Conjugate
    n_classes: int

    def __call__(self, inputs: Inputs, counts: Values, prng: SplitMix) -> Draw:
        prior, logs = confusion.priors(self.model, self.n_classes), {}
        for number, name in enumerate(prior, start=1):
            masses = settle(gibbs.log_gamma_draws(prng.split(number), prior[name] + counts[name]))
            logs[name] = settle(jax.nn.log_softmax(masses, axis=-1))
        like = jnp.zeros((len(inputs.real_tasks), self.n_classes))
        belief, height = confusion.believe(inputs, logs, like)
        passed = jnp.cumsum(belief[:, :-1], axis=1) <= prng.split(0).uniforms((len(belief), 1))
        truth = settle(passed.sum(axis=1, dtype=jnp.int32))
        chosen = jax.nn.one_hot(truth, self.n_classes) * inputs.real_tasks[:, None]
        shares = {name: jnp.exp(value) for name, value in logs.items()}
        # The classes' probabilities average to the same as the draws do, with less noise.
        sites, averaged = shares | {"truth": truth}, shares | {"belief": belief}
        return Draw(confusion.count(inputs, chosen, counts), sites, averaged, height)


def fit_gibbs(model: Conjugate, data: ModelData, options: Options) -> Posterior:
    sweep, brief = confusion.Sweep(model, variational=True), replace(options, max_iterations=30)
    inputs, mode, _ = confusion.climb(sweep, data, Shards(data, options), brief)
    found = gibbs.sample(Kernel(model, data.n_classes), to_device(inputs), mode.counts, options)
    draws = {"truth": found.draws["truth"][..., : data.n_tasks]}
    kept = found.draws["worker"][:, :, : data.n_workers]
    own = _sites(model, kept.reshape(-1, *kept.shape[3:]))
    draws |= {name: site.reshape(*kept.shape[:3], *site.shape[1:]) for name, site in own.items()}
    values = _sites(model, found.means["worker"][: data.n_workers])
    if "prevalence" in found.draws:
        draws["prevalence"], values["prevalence"] = (
            found.draws["prevalence"],
            found.means["prevalence"],
        )
    found = found._replace(r_hats=found.r_hats | dict.fromkeys(own, found.r_hats["worker"]))
    run, stats = gibbs.judged(found, draws, list(values))
    probabilities = found.means["belief"][: data.n_tasks]
    return Posterior("posterior", run, values, None, probabilities, draws=draws, stats=stats)


def _sites(model: Conjugate, worker: np.ndarray) -> Values:
    sites = confusion.sites_of(model, worker).items()
    return {name: value[..., 0] if family == "beta" else value for name, (family, value) in sites}
