"""Random models of each family, saved by transformers itself."""

import string

import helpers
import transformers

torch = helpers.needed("torch")

AUTO = {
    "base": transformers.AutoModel,
    "classification": transformers.AutoModelForSequenceClassification,
    "regression": transformers.AutoModelForSequenceClassification,
    "span": transformers.AutoModelForQuestionAnswering,
    "choice": transformers.AutoModelForMultipleChoice,
    "seq2seq": transformers.AutoModelForSeq2SeqLM,
}
_BERT = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}
_T5 = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_heads": 2, "num_layers": 2, "num_decoder_layers": 1}
_BUCKETS = {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12, "decoder_start_token_id": 0}


def _tokenizer(family):
    def numbered(*tokens):
        return {token: index for index, token in enumerate(tokens)}

    if family == "roberta":
        return transformers.RobertaTokenizer(
            numbered("<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", *string.ascii_letters), []
        )
    if family.startswith("t5"):
        pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters]
        return transformers.T5Tokenizer([(piece, -1.0) for piece in pieces], extra_ids=0)
    special = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
    return transformers.BertTokenizer(numbered(*special, "fine", "poor", *string.ascii_lowercase))


def save(family, kind, folder):
    tokenizer = _tokenizer(family)
    shared = {"vocab_size": len(tokenizer), **({"id2label": {0: "GOOD", 1: "BAD"}} if kind == "classification" else {})}
    config = {
        "bert": lambda: transformers.BertConfig(**_BERT, **shared),
        "roberta": lambda: transformers.RobertaConfig(**_BERT, **shared, type_vocab_size=1, layer_norm_eps=1e-5),
        "distilbert": lambda: transformers.DistilBertConfig(dim=16, hidden_dim=24, n_heads=2, n_layers=2, **shared),
        "t5": lambda: transformers.T5Config(**_T5, **_BUCKETS, **shared),
        "t5-gated": lambda: transformers.T5Config(
            **_T5, **_BUCKETS, **shared, feed_forward_proj="gated-gelu", tie_word_embeddings=False
        ),
    }[family]()
    torch.manual_seed(0)
    network = AUTO[kind].from_config(config)
    if family == "t5-gated":
        network.lm_head.weight = torch.nn.Parameter(network.lm_head.weight.clone())
    with torch.no_grad():  # biases and norms start at constants, which would hide a mix-up
        for weight in network.parameters():
            weight.add_(0.3 * torch.randn_like(weight))
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
