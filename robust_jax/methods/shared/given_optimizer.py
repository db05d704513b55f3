"""Puts a user's optax transformation in the place of our optimizer."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct

from robust_jax.core.errors import UserError, quoted
from robust_jax.core.types import Count, PyTree, Scalar
from robust_jax.methods.shared.optimizer import Optimizer, rescaled


class GivenOptimizer(Optimizer):
    """Runs the transformation on the network's weights, and apart from those on any that a method adds.

    So its masks and labels see the user's own tree. The learning rate here is only a method's factor on the update.
    """

    transformation: Any = struct.field(pytree_node=False, default=None)

    @classmethod
    def of(cls, transformation: Any) -> "GivenOptimizer":
        if not all(callable(getattr(transformation, name, None)) for name in ("init", "update")):
            raise UserError(
                f"The optimizer must be one of optax's, such as optax.adam(1e-3), not {quoted(transformation)}."
            )
        return cls(transformation=transformation)

    def learning_rate_at(self, step: Count, steps: Count) -> Scalar:
        return jnp.asarray(1.0)

    def init(self, params: PyTree) -> PyTree:
        if _has_parts(params):
            return {name: self.transformation.init(part) for name, part in params.items()}
        return self.transformation.init(params)

    def apply(
        self, params: PyTree, moments: PyTree, gradient: PyTree, learning_rate: Scalar, **of_loss: Any
    ) -> tuple[PyTree, PyTree]:
        if not _has_parts(params):
            return self._apply(params, moments, gradient, learning_rate, of_loss)
        moved, states = {}, {}
        for name, part in params.items():
            own = dict(of_loss)
            if loss := own.get("value_fn"):
                own["value_fn"] = lambda part, name=name, loss=loss: loss({**params, name: part})
            moved[name], states[name] = self._apply(part, moments[name], gradient[name], learning_rate, own)
        return moved, states

    def _apply(
        self, params: PyTree, state: PyTree, gradient: PyTree, factor: Scalar, of_loss: dict[str, Any]
    ) -> tuple[PyTree, PyTree]:
        transformation = self.transformation
        if isinstance(transformation, optax.GradientTransformation):
            transformation = optax.with_extra_args_support(transformation)
        try:
            updates, new = transformation.update(gradient, state, params, grad=gradient, **of_loss)
        except TypeError as error:
            if "required keyword-only argument" not in str(error):
                raise
            raise UserError(
                f"The optimizer asks for more than this step gives ({error}). It gets `value` from a method that "
                "descends on one loss, and `value_fn` too where there is no `axis` or `pmap`."
            ) from error
        moved = optax.apply_updates(params, optax.tree.scale(factor, updates))
        return moved, jax.tree.map(lambda x, old: x.astype(old.dtype) if _drifted(x, old) else x, new, state)

    def fresh(self, params: PyTree, state: PyTree) -> PyTree:
        if any(isinstance(node, optax.MultiStepsState) for node in jax.tree.leaves(state, _accumulates)):
            raise UserError(
                "Fish starts a new optimizer at each step, so optax.MultiSteps would lose what it has gathered. "
                "Set fresh_optimizer to false."
            )
        return _with_schedules(self.init(params), state)

    def restarted(self, params: PyTree, state: PyTree, at: Scalar, factor: float) -> PyTree:
        def restart(_: Count, old: PyTree) -> PyTree:
            scaled = jax.tree.map(lambda x: rescaled(x, factor) if _is_adam(x) else x, old, is_leaf=_is_adam)
            return jax.lax.cond(factor > 0, lambda: scaled, lambda: _with_schedules(self.init(params), old))

        return jax.lax.fori_loop(0, at.astype(jnp.int32), restart, state)

    def at_step(self, state: PyTree, step: Count) -> PyTree:
        def moved(node: Any) -> Any:
            if not _is_schedule(node):
                return node
            inner = {name: self.at_step(value, step) for name, value in node._asdict().items()}
            return node._replace(**inner | {"count": step.astype(node.count.dtype)})

        return jax.tree.map(moved, state, is_leaf=_is_schedule)


def _has_parts(params: PyTree) -> bool:
    """Tells a train state's `params` from weights that an algorithm keeps in its own state."""
    return isinstance(params, dict) and "model" in params


def _drifted(new: Any, old: Any) -> bool:
    """Tells whether a traced number has widened a part of the state, which a loop's carry does not allow."""
    return hasattr(old, "dtype") and hasattr(new, "astype") and new.dtype != old.dtype


def _is_adam(node: Any) -> bool:
    return isinstance(node, optax.ScaleByAdamState)


def _accumulates(node: Any) -> bool:
    return isinstance(node, optax.MultiStepsState)


def _is_schedule(node: Any) -> bool:
    """Tells whether a node counts a schedule's steps. Not all such classes are public, so it goes by their names."""
    name = type(node).__name__
    return "count" in getattr(node, "_fields", ()) and ("Schedule" in name or "Hyperparams" in name)


def _with_schedules(new: PyTree, old: PyTree) -> PyTree:
    """Returns the new state, with the old one's schedules and injected hyperparameters."""

    def kept(new: Any, old: Any) -> Any:
        if not _is_schedule(new):
            return new
        has_inner = "inner_state" in new._fields
        return old._replace(inner_state=_with_schedules(new.inner_state, old.inner_state)) if has_inner else old

    return jax.tree.map(kept, new, old, is_leaf=_is_schedule)
