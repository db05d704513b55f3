from robust_jax.core.errors import quoted


def test_a_long_value_keeps_both_of_its_quotes():
    assert quoted("a fine book") == "'a fine book'"
    assert quoted("begin " + "x" * 500 + " end", 24) == "'begin xxx...xxxxxx end'"


def test_nested_lists_stay_short():
    assert quoted([[["word"] * 9] * 9] * 2) == "[[...], [...]]"
