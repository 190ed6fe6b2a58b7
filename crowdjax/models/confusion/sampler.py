"""Gibbs sampling for the one-coin, two-coin and Dawid-Skene models: every Dirichlet, then every
task's class."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Values
from crowdjax.core.posterior import Posterior
from crowdjax.core.protocols.algorithm import Job
from crowdjax.core.protocols.registry import register
from crowdjax.engines import gibbs
from crowdjax.engines.gibbs import Chains, Draw, Gibbs
from crowdjax.engines.runtime.driver import converge
from crowdjax.engines.runtime.loop import to_device
from crowdjax.engines.runtime.prng import SplitMix
from crowdjax.engines.runtime.rows import settle
from crowdjax.models.confusion import updates as confusion
from crowdjax.models.confusion.updates import Conjugate, Inputs


@register
@dataclass(frozen=True)
class Sampler(Gibbs):
    """Chains start from 30 variational sweeps, so that all give the classes one meaning."""

    models = confusion.VB.models

    model: Conjugate
    n_classes: int

    @classmethod
    def build(cls, job: Job) -> "Sampler":
        return cls(job.model, job.data.n_classes)

    def first_chain(self, job: Job) -> tuple[Inputs, Values]:
        sweep = confusion.VB(self.model)
        start = sweep.init(job)
        mode, _ = converge(sweep, start, replace(job.options, max_iterations=30))
        return to_device(start.inputs), mode.counts

    def posterior(self, job: Job, found: Chains) -> Posterior:
        model, data = self.model, job.data
        draws = {"truth": found.draws["truth"][..., : data.n_tasks]}
        kept = found.draws["worker"][:, :, : data.n_workers]
        own = _sites(model, kept.reshape(-1, *kept.shape[3:]))
        draws |= {name: v.reshape(*kept.shape[:3], *v.shape[1:]) for name, v in own.items()}
        values = _sites(model, found.means["worker"][: data.n_workers])
        if "prevalence" in found.draws:
            draws["prevalence"] = found.draws["prevalence"]
            values["prevalence"] = found.means["prevalence"]
        found = found._replace(r_hats=found.r_hats | dict.fromkeys(own, found.r_hats["worker"]))
        run, stats = gibbs.judged(found, draws, list(values))
        probabilities = found.means["belief"][: data.n_tasks]
        return Posterior("posterior", run, values, None, probabilities, draws=draws, stats=stats)

    def draw(self, inputs: Inputs, counts: Values, prng: SplitMix, /) -> Draw:
        """Draw each Dirichlet from its prior plus `counts`, then each class, and count again."""
        prior, logs = confusion.priors(self.model, self.n_classes), {}
        for number, name in enumerate(prior, start=1):
            masses = settle(gibbs.log_gamma_draws(prng.split(number), prior[name] + counts[name]))
            logs[name] = settle(jax.nn.log_softmax(masses, axis=-1))
        like = jnp.zeros((len(inputs.real_tasks), self.n_classes))
        belief, log_density = confusion.believe(inputs, logs, like)
        passed = jnp.cumsum(belief[:, :-1], axis=1) <= prng.split(0).uniforms((len(belief), 1))
        truth = settle(passed.sum(axis=1, dtype=jnp.int32))
        chosen = jax.nn.one_hot(truth, self.n_classes) * inputs.real_tasks[:, None]
        shares = {name: jnp.exp(value) for name, value in logs.items()}
        # The classes' probabilities average to the same as the draws do, with less noise.
        sites, averaged = shares | {"truth": truth}, shares | {"belief": belief}
        return Draw(confusion.count(inputs, chosen, counts), sites, averaged, log_density)


def _sites(model: Conjugate, worker: np.ndarray) -> Values:
    sites = confusion.sites_of(model, worker).items()
    return {name: value[..., 0] if family == "beta" else value for name, (family, value) in sites}
