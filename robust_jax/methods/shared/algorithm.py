"""The interface of an update rule."""

from typing import Any, ClassVar, NamedTuple

from flax import struct

from robust_jax.core.types import Array, PyTree, Scalar, Scalars
from robust_jax.methods.shared.part import Part, Start
from robust_jax.methods.shared.step import Step


class Objective(NamedTuple):
    """Holds what `Algorithm.loss` returns.

    Attributes:
      loss: The scalar to descend on.
      logs: More scalars for `metrics.jsonl`.
      state: The algorithm's state after this step.
    """

    loss: Scalar
    logs: Scalars | None = None
    state: PyTree = None


class TrainState(struct.PyTreeNode):
    """Holds everything that an update changes."""

    params: PyTree  # the network's are under "model"
    optimizer_state: PyTree
    algorithm_state: PyTree


class Algorithm(Part):
    """Defines an update rule. Most define only `loss`. Those that do not descend on one loss override `update`."""

    separate_environments: ClassVar[bool] = False  # whether each environment gets a forward pass of its own
    reads_tokens: ClassVar[bool] = False  # whether it uses `step.tokens`, and so cannot train on stored features
    reads_embeddings: ClassVar[bool] = False  # whether it needs `Outputs.embedded`
    reads_features: ClassVar[bool] = False  # whether it needs `Outputs.features`
    counts_weights: ClassVar[bool] = False  # whether weights with no gradient have a say in its update

    @property
    def keeps_moments(self) -> bool:
        """Tells whether the optimizer's state lasts from one step to the next."""
        return True

    @property
    def reads_group_sizes(self) -> bool:
        """Tells whether the update depends on how many training rows each group has."""
        return False

    def init(self, start: Start) -> PyTree:
        """Returns the state that `loss` gets at the first step."""
        return None

    def init_params(self, start: Start) -> dict[str, PyTree]:
        """Returns the weights to train beside the model's, by their names in `params`."""
        return {}

    def loss(self, params: PyTree, state: PyTree, step: Step) -> Objective:
        """Returns the objective on the global batch.

        Args:
          params: The network's weights under `model`, and those of `init_params`.
          state: The result of `init` at the first step, and then the state of the last `Objective`.
          step: The batch, and statistics over all its shards.
        """
        raise NotImplementedError

    def update(self, train_state: TrainState, step: Step) -> tuple[TrainState, Scalars]:
        def loss(params: PyTree) -> tuple[Array, Objective]:
            objective = self.loss(params, train_state.algorithm_state, step)
            return objective.loss, objective

        (_, objective), gradient = step.value_and_grad(loss, train_state.params, has_aux=True)
        of_loss: dict[str, Any] = {"value": objective.loss}
        if step.shards.axis is None:  # a line search would not average its gradients between devices
            of_loss["value_fn"] = lambda params: loss(params)[0]
        params, optimizer_state = step.descend(train_state.params, train_state.optimizer_state, gradient, **of_loss)
        return TrainState(params, optimizer_state, objective.state), {"loss": objective.loss, **(objective.logs or {})}
