"""The systems that PLANET is compared with. `BASELINES` in `planet_jax/config.py` names each module."""
