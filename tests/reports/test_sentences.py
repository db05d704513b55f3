from robust_jax.reports import sentences


def test_a_stage_s_findings_are_rounded_and_shares_can_be_pasted_into_a_flag():
    found = {"shares": {"eng": 0.30000001, "swa": 0.7}, "bias_accuracy": 2 / 3, "cues": ["a b", {"c": 1}], "kept": []}
    assert sentences.stage_notes({"m": found}) == [
        "m: shares: eng=0.3,swa=0.7",
        "m: bias accuracy: 0.6667",
        "m: cues: a b; (c=1)",
        "m: kept: none",
    ]
