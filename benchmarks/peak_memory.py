"""Runs a command, and then prints its peak resident memory in GB: python peak_memory.py COMMAND..."""

import resource
import subprocess
import sys

if __name__ == "__main__":
    status = subprocess.call(sys.argv[1:])
    unit = 1 if sys.platform == "darwin" else 1024
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e9)
    sys.exit(status)
