"""`make_step` on batches that our own sampler never draws. The recorded updates are in methods/."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from jax._src import dispatch
from reference_model import on_devices

import robust_jax
from robust_jax import UserError, make_step
from robust_jax.methods.shared.registry import METHODS

_GENERATOR = np.random.default_rng(0)
X, Y = _GENERATOR.normal(size=(16, 3)).astype(np.float32), _GENERATOR.integers(2, size=16)
INPUTS, START = {"left": X[:, :1], "right": (X[:, 1:],)}, {"kernel": np.float32(_GENERATOR.normal(size=(3, 2)))}
UNEVEN = np.array([3, 0, 3, 3, 0, 3, 0, 3, 3, 3, 3, 3, 2, 0, 3, 3])  # no 1, a single 2, and devices that lack some
SGD = optax.sgd(0.1)
RULES = {"erm", "balanced_erm", "focal", "spectral_decoupling", "mixup", "lff", "group_dro", "cvar_dro", "irm", "vrex"}
RULES |= {"fish", "idgm", "iga", "and_mask", "domain_balanced_erm"}


def linear(params, inputs):
    return jnp.concatenate([inputs["left"], *inputs["right"]], axis=1) @ params["kernel"]


def risk(kernel, rows, scale=1.0):
    return optax.softmax_cross_entropy_with_integer_labels(scale * X[rows] @ kernel, Y[rows]).mean()


@pytest.fixture(autouse=True)
def forget_failed_steps():
    """JAX would raise their errors again at exit."""
    yield
    dispatch.runtime_tokens.clear()


def reached(method, batches=(UNEVEN,), backend="jit", optimizer=SGD, groups=4, **settings):
    axis = None if backend in ("jit", "explicit") else "rows"
    init, step = make_step(method, linear, optimizer, groups=groups, axis=axis, **settings)
    state, step = init(START), on_devices(step, backend)
    for ids in batches:
        state, _ = step(state, INPUTS, Y, ids)
    return state.params["kernel"]


def by_hand(method, kernel):
    """One step of SGD, from the rows of each environment that is there."""
    parts = [np.flatnonzero(group == UNEVEN) for group in (0, 2, 3)]
    if method == "fish":
        inner = kernel
        for rows in parts:
            inner = inner - 0.1 * jax.grad(risk)(inner, rows)
        return (kernel + inner) / 2

    def terms(kernel):
        return map(jnp.stack, zip(*(jax.value_and_grad(risk)(kernel, rows) for rows in parts), strict=True))

    def loss(kernel):
        risks, g = terms(kernel)
        slopes = [[jax.grad(risk, 2)(kernel, rows[half::2], 1.0) for half in (0, 1)] for rows in parts[::2]]
        return (
            risks.mean()
            + {
                "balanced_erm": 0,
                "vrex": risks.var(),
                "irm": sum(even * odd for even, odd in slopes) / 3,
                "iga": 0.01 * ((g - g.mean(axis=0)) ** 2).sum(),
                "idgm": -0.1 * (g[0] * g[1] + g[0] * g[2] + g[1] * g[2]).sum() / 3,
            }[method]
        )

    if method == "and_mask":
        _, g = terms(kernel)
        agreed = jnp.abs(jnp.sign(g).sum(axis=0)) >= 1
        return kernel - 0.1 * agreed * g.mean(axis=0) / agreed.mean()
    return kernel - 0.1 * jax.grad(loss)(kernel)


@pytest.mark.parametrize("method", ["balanced_erm", "vrex", "irm", "iga", "idgm", "and_mask", "fish"])
def test_groups_may_be_mixed_unequal_and_absent_on_four_devices(method):
    settings = {"fish": {"random_order": False}, "and_mask": {"threshold": 0.3}}.get(method, {})
    expected = jax.jit(by_hand, static_argnums=0)(method, START["kernel"])
    np.testing.assert_allclose(reached(method, backend="shard_map", **settings), expected, atol=1e-6)


@pytest.mark.parametrize(("method", "backend"), [("mixup", "pmap"), ("lff", "explicit"), ("focal+fish", "copies")])
def test_four_devices_give_the_result_of_one(method, backend):
    batches = [UNEVEN, np.arange(16) % 4, np.zeros(16, int)]
    expected = reached(method, batches)
    assert np.abs(expected - START["kernel"]).max() > 1e-3
    np.testing.assert_allclose(reached(method, batches, backend), expected, atol=1e-6)


def test_irm_halves_environments_that_take_turns():
    groups, order = np.arange(16) % 2, np.argsort(np.arange(16) % 2, kind="stable")
    mixed, apart = (robust_jax.Loss("irm", [8, 8])(X[rows], Y[rows], groups[rows]) for rows in (slice(None), order))
    assert mixed.logs["penalty"] == pytest.approx(apart.logs["penalty"]) != 0


@pytest.mark.parametrize(("method", "settings"), [("fish", {}), ("vrex", {"anneal_steps": 1})])
def test_a_schedule_follows_the_steps_though_the_optimizer_restarts(method, settings):
    late = optax.sgd(lambda count: 0.1 * (count == 1), momentum=0.9)
    settings |= {"random_order": False} if method == "fish" else {"penalty_weight": 1}
    expected = reached(method, optimizer=optax.sgd(0.1, momentum=0.9), **settings)
    np.testing.assert_allclose(reached(method, [UNEVEN] * 2, optimizer=late, **settings), expected, atol=1e-6)


def test_the_optimizer_sees_the_user_s_tree_and_the_loss():
    frozen = optax.partition({"no": optax.set_to_zero()}, {"kernel": "no"})
    np.testing.assert_array_equal(reached("erm", optimizer=frozen), START["kernel"])
    value, gradient = jax.value_and_grad(risk)(START["kernel"], np.arange(16))
    expected = START["kernel"] - value / (gradient**2).sum() * gradient
    np.testing.assert_allclose(reached("erm", optimizer=optax.polyak_sgd(100.0)), expected, atol=1e-5)
    for optimizer, message in ((optax.polyak_sgd(), "asks for more"), (optax.MultiSteps(SGD, 4), "MultiSteps")):
        with pytest.raises(UserError, match=message):
            reached("fish", optimizer=optimizer)


class Net(nnx.Module):
    def __init__(self, middle):
        rngs = nnx.Rngs(0)
        self.first, self.middle, self.last = nnx.Linear(3, 8, rngs=rngs), middle(rngs), nnx.Linear(8, 2, rngs=rngs)

    def __call__(self, x):
        return self.last(self.middle(self.first(x)))


def test_dropout_changes_with_the_step_and_not_with_the_devices():
    net, losses = Net(lambda rngs: nnx.Dropout(0.5, rngs=rngs)), {}
    for backend, axis in (("jit", None), ("shard_map", "rows")):
        init, step = make_step("erm", net, optax.set_to_zero(), axis=axis)
        state, first = (step := on_devices(step, backend))(init(net), X, Y, UNEVEN)
        losses[backend] = first["loss"], step(state, X, Y, UNEVEN)[1]["loss"]
    np.testing.assert_allclose(losses["shard_map"], losses["jit"], atol=1e-6)
    assert abs(losses["jit"][0] - losses["jit"][1]) > 1e-3


def test_dropout_and_batch_statistics_that_would_go_wrong_are_refused():
    def run(apply_fn, params, method="erm"):
        init, step = make_step(method, apply_fn, SGD, groups=4)
        return jax.block_until_ready(step(init(params), X, Y, UNEVEN))

    normed, kernel = Net(lambda rngs: nnx.BatchNorm(8, rngs=rngs)), START["kernel"]
    with pytest.raises(UserError, match=r"changes its middle\.mean"):
        run(normed, normed)
    with pytest.raises(UserError, match=r"mean.* is no weight"):
        run(lambda net, x: net(x), normed)
    with pytest.raises(UserError, match="with_key=True"):
        run(lambda w, x: (x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape)) @ w, kernel)
    with pytest.raises(jax.errors.JaxRuntimeError, match="depend on the other rows"):
        run(lambda w, x: jax.nn.standardize(x, axis=0) @ w, kernel, "fish")
    normed.eval()
    assert np.isfinite(run(normed, normed)[1]["loss"])


def test_every_method_runs_or_says_what_it_needs():
    for method in METHODS.keys() - RULES:
        with pytest.raises(UserError, match=f"^{method} .*, and make_step has only a network's logits"):
            make_step(method, linear, SGD, groups=2)
    assert all(make_step(method, linear, SGD, groups=2) for method in RULES)


@pytest.mark.parametrize(
    ("method", "options", "arrays", "message"),
    [
        ("fish", {"meta_lr": 0.5}, {}, "Did you mean 'meta_rate'"),
        ("cvar_dro", {"alpha": 2}, {}, "at most 1"),
        ("irm", {"groups": None}, {}, "Give their number"),
        ("irm", {"groups": 1}, {}, "at least two"),
        ("group_dro", {"adjustment": 1}, {}, "needs group_sizes"),
        ("group_dro", {"group_sizes": [1, 2]}, {}, "for each group"),
        ("erm", {"axis": "rows"}, {}, "under a pmap"),
        ("irm", {}, {"groups": None}, "needs environments"),
        ("irm", {}, {"groups": UNEVEN + 1}, "not from 0 to 3"),
        ("irm", {}, {"groups": UNEVEN / 2}, "a whole number"),
        ("irm", {}, {"groups": UNEVEN[:8]}, "groups must be an array of numbers with 16 rows"),
        ("erm", {}, {"inputs": {**INPUTS, "left": X[:3]}}, r"inputs\['left'\] must"),
        ("erm", {}, {"labels": np.eye(2)[Y]}, r"shape \(16, 2\)"),
        ("erm", {}, {"labels": 1.0 * Y}, "real targets need one column"),
    ],
)
def test_a_mistake_is_named(method, options, arrays, message):
    with pytest.raises(UserError, match=message):
        init, step = make_step(method, linear, SGD, **{"groups": 4, **options})
        step(init(START), **{"inputs": INPUTS, "labels": Y, "groups": UNEVEN, **arrays})


def test_a_value_out_of_range_stops_a_compiled_step():
    init, step = make_step("group_dro", linear, SGD, groups=4, axis="rows")
    step, last = on_devices(step, "shard_map"), np.arange(16) == 15
    for labels, groups, message in ((Y, UNEVEN + last, "group is not"), (Y - 2 * last, UNEVEN, "label is not")):
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
            jax.block_until_ready(step(init(START), INPUTS, labels, groups))


def test_real_targets_get_the_squared_error():
    init, step = make_step("erm", lambda w, x: x @ w, SGD)
    state, _ = step(init(np.zeros(3, np.float32)), X, X[:, 0])
    np.testing.assert_allclose(state.params, 0.2 * X.T @ X[:, 0] / 16, atol=1e-6)
