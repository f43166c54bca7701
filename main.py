"""Runs the command line from a checkout. Installed, the same is `planet-jax`."""

from nlg_cli.main import main

if __name__ == "__main__":
    main()
