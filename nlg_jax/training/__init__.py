"""The one train loop, and the step, mesh, optimiser, checkpoints and logs that it uses."""
