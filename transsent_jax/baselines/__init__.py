"""The systems that TransSent is compared with. `BASELINES` in `transsent_jax/config.py` names each module."""
