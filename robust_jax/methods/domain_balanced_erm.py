"""ERM with a batch from each environment, as in DomainBed (Gulrajani and Lopez-Paz 2021)."""

from robust_jax.methods.balanced_erm import BalancedErm


class DomainBalancedErm(BalancedErm):
    """Runs ERM on batches that draw equally from every environment, so it minimises the mean of their losses.

    These are the batches of `irm`, `fish` and the other methods that need environments. A gain that such a method
    shares with this one comes from its batches. Where the groups are the environments, it is `balanced_erm`.

    References:
      Gulrajani and Lopez-Paz 2021, In Search of Lost Domain Generalization
    """

    title = "Domain-balanced ERM"
    needs = "environments"
