"""The architectures, by name."""

from robust_jax.models.bag import Bag
from robust_jax.models.baselines import ConvNet, Lstm
from robust_jax.models.encoder import Encoder
from robust_jax.models.recurrent import GruBody, LstmBody, SyntacticAttentionBody
from robust_jax.models.seq2seq import Body
from robust_jax.models.transformer import TransformerBody, TransformerEncoder
from robust_jax.registry import Registry

ENCODERS: Registry[type[Encoder]] = Registry(
    "model for labels", {"bag": Bag, "convnet": ConvNet, "lstm": Lstm, "transformer": TransformerEncoder}
)
BODIES: Registry[type[Body]] = Registry(
    "model for sequences",
    {"transformer": TransformerBody, "gru": GruBody, "lstm": LstmBody, "syntactic_attention": SyntacticAttentionBody},
)
