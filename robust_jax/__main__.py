from robust_jax.cli.main import run

run()
