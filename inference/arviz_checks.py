"""Check a posterior in ArviZ, of either line: `python inference/arviz_checks.py`.

It writes trace.png in the current folder.
"""

import arviz as az
import matplotlib.pyplot as plt

import crowdjax as cj

crowd = cj.simulate("m-ah", n_tasks=60, n_workers=7, labels_per_task=6)
fit = cj.fit(crowd.data, "m-ah", method="nuts")
print(fit.diagnostics())  # needs no ArviZ

posterior = fit.to_arviz(log_likelihood=True, posterior_predictive=True)
print(az.summary(posterior, var_names=["precision"]))

# Leaving one label out moves its task's truth a good deal, so expect some high Pareto k values
# where tasks have few labels. cj.compare refits instead, and has no such limit.
print(az.loo(posterior))

# Does the model spread its labels as the crowd did?
simulated = posterior["posterior_predictive"]["label"].std("row")
observed = float(posterior["observed_data"]["label"].std())
print(f"Simulated labels spread wider in {(simulated > observed).mean():.0%} of draws.")

# A panel for each of three workers, and a colour for each chain. ArviZ 0.23 must be asked for that.
apart = {"compact": False} if az.__version__.startswith("0.") else {}
az.plot_trace(posterior, var_names=["precision"], coords={"worker": [0, 1, 2]}, **apart)
plt.tight_layout()
plt.savefig("trace.png", bbox_inches="tight")
