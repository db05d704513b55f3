"""EIIL: infers environments from a first model (Creager et al. 2021)."""

from robust_jax.methods.shared.first_model import FirstModel, check_several
from robust_jax.methods.shared.plan import Plan
from robust_jax.methods.shared.stage import StageContext


class Eiil(FirstModel):
    """Infers the two environments on which a first model has the greatest IRM penalty.

    That objective is convex in the assignment, and greatest at the split by the sign of dl_i/ds, where s scales the
    logits. If all have one sign, as when the first model makes no error, the split is at their mean.

    Args:
      first_share: The first model's steps, as a share of the run's.

    References:
      Creager et al. 2021, Environment Inference for Invariant Learning
    """

    title = "EIIL"
    default_algorithm = "group_dro"
    infers = "environments"

    def before(self, plan: Plan, context: StageContext) -> Plan:
        gradients = self.inspect(plan, context, "scale_gradient")
        above = gradients > 0
        if above.all() or not above.any():
            above = gradients > gradients.mean()
            context.report(split_at_mean=True)
        check_several(above)
        return self._with_groups(plan, context, above)
