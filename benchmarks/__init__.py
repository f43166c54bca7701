"""Speed beside transformers and PyTorch, in one run on one machine: `python -m benchmarks --help`."""
