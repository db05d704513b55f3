"""Continued pretraining: masked-language modelling on the unlabelled text (Gururangan et al. 2020)."""

from robust_jax.core.settings import Range, setting
from robust_jax.methods.shared import pretraining, target_rows
from robust_jax.methods.shared.plan import Plan
from robust_jax.methods.shared.stage import Stage, StageContext, share_of_steps


class ContinuedPretraining(Stage):
    """Trains the encoder to predict masked tokens of the unlabelled text, and then fine-tunes it as usual.

    Args:
      share: The steps of pretraining, as a share of the run's.

    References:
      Gururangan et al. 2020, https://arxiv.org/abs/2004.10964
    """

    uses, only_sets_start = target_rows.UNLABELLED, True

    share: float = setting(2.0, "The steps of pretraining, as a share of `steps`.", high=1000, search=Range(0.5, 10))

    def check(self, context: StageContext) -> None:
        target_rows.unlabelled(context.dataset)
        pretraining.masked_words("continued_pretraining", context)

    def before(self, plan: Plan, context: StageContext) -> Plan:
        task, steps = pretraining.masked_words("continued_pretraining", context), share_of_steps(self.share, context)
        return pretraining.pretrained_on(target_rows.unlabelled(context.dataset), steps, task, plan, context)
