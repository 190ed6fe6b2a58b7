"""`Algorithm`: a way to fit a program, as three pure functions around the one compiled loop."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from crowdjax.core.arrays import PyTree, Scalar
from crowdjax.core.model_data import TASKS, ModelData
from crowdjax.core.options import Options
from crowdjax.core.posterior import Posterior, Run
from crowdjax.core.protocols.registry import Extension

if TYPE_CHECKING:
    from crowdjax.core.program import Program

Capability = Literal["mesh", "float32", "guide", "batch_size", "acceleration", "warm_start"]


class Job(NamedTuple):
    """One fit to be done.

    Attributes:
        program: the model, with the sites that it has for these labels.
        data: the labels, as NumPy arrays.
        options: what the user told `fit`.
    """

    program: "Program"
    data: ModelData
    options: Options

    @property
    def model(self) -> Any:
        """The program's `Model`."""
        return self.program.model


class Start(NamedTuple):
    """What `Algorithm.init` returns.

    Attributes:
        inputs: the arrays that every step reads and none changes.
        states: where to start. The loop runs from each, and the highest objective wins.
        cap: the most steps, unless the user gives `max_iterations`. 0 is for no loop at all.
        tolerance: the loop stops at a `change` under this, unless the user gives another. None
            takes exactly `cap` steps, as a sampler does.
        context: anything else that `finish` needs. It stays on the host.
        screening: a looser tolerance. Unless the user gives a tolerance, each start runs only
            that far, and the highest goes on alone.
    """

    inputs: PyTree = None
    states: Iterable[PyTree] = ()
    cap: int = 5000
    tolerance: float | None = 1e-8
    context: Any = None
    screening: float | None = None


class Stepped(NamedTuple):
    """What `Algorithm.step` returns.

    Attributes:
        state: the next state, of the same shapes as the last.
        objective: higher is better. `Fit.trace` records it.
        change: how far the state is from standing still.
    """

    state: PyTree
    objective: Scalar
    change: Scalar


Step = Callable[[PyTree, PyTree], Stepped]
"""`step(inputs, state)`. Equal steps share compiled code, so make them frozen dataclasses."""


@dataclass(frozen=True)
class Algorithm(Extension):
    """A way to fit: a general engine, or the closed form of some models.

    Write `init`, `step` and `finish`. The loop that calls them compiles the step, applies the
    stopping rule, shows progress and writes checkpoints. Equal algorithms share compiled code, so
    fields hold settings and never data.

    Attributes:
        name: the `method` that selects it. A closed form takes the place of a general engine of
            the same name.
        models: the models of which it is a closed form, or none if it fits any program.
        supports: the options that it honours; `fit` refuses the others. They are `mesh`,
            `float32`, `guide` and `batch_size`. With `acceleration` it has `position` and `moved`,
            and its steps are extrapolated by Anderson's method.
        model: the model that it fits.
    """

    models: ClassVar[tuple[type, ...]] = ()
    supports: ClassVar[tuple[Capability, ...]] = ()
    # For a built-in model, `vb` and `gibbs` mean its closed forms, and nothing where it has none.
    _for_own_programs: ClassVar[bool] = False
    _built_in = ("crowdjax.engines.dispatch", "crowdjax.models")

    model: Any

    @classmethod
    def build(cls, job: Job) -> "Algorithm":
        """Make the instance for a fit. Override this to fill fields other than `model`.

        Args:
            job: the program, its labels and the user's options.

        Returns:
            The algorithm.
        """
        return cls(job.model)

    def init(self, job: Job) -> Start:
        """Lay out the labels and choose where to start, on the host.

        Args:
            job: the program, its labels and the user's options.

        Returns:
            The loop's inputs, first states and limits. By default there is no loop.
        """
        return Start(cap=0)

    def step(self, inputs: PyTree, state: PyTree, /) -> Stepped:
        """One iteration, in JAX. It is traced once, and runs in float64.

        Args:
            inputs: `Start.inputs`.
            state: one of `Start.states`, or what the last step returned.

        Returns:
            The next state, with its objective and its change.
        """
        raise NotImplementedError

    def finish(self, job: Job, start: Start, state: PyTree, run: Run) -> Posterior:
        """Turn the last state into a posterior, on the host.

        Args:
            job: as `init` was given it.
            start: what `init` returned.
            state: the last of the best run, in JAX arrays; None if there was no loop.
            run: why the loop stopped, and its trace. Pass it on to the posterior.

        Returns:
            The posterior, in NumPy arrays, on the scale that the model sees.
        """
        raise NotImplementedError

    @classmethod
    def memory(cls, job: Job) -> float:
        """Estimate the memory that a fit takes. One that needs too much is refused.

        The default suits a closed form. It allows 8 float64 copies of each latent value and of
        each discrete choice, and 75 of each value outside the task plate, which is the history
        that Anderson's method and L-BFGS keep. The benchmark `memory-guard` checks these figures.

        Args:
            job: the program, its labels and the user's options.

        Returns:
            Bytes at the peak, beyond the labels themselves.
        """
        program = job.program
        shared = program.n_values("continuous") - program.n_values("continuous", plate=TASKS)
        choices = program.n_choices * job.data.n_attributes**2
        return 64 * (choices + program.n_values("continuous", "discrete")) + 600 * shared

    def __call__(self, inputs: PyTree, state: PyTree, /) -> Stepped:
        return self.step(inputs, state)
