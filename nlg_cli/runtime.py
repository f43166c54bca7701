"""Settings for the whole process, which the command line may choose and a library may not."""

import os
import platform
import sys
from pathlib import Path

HUGE_PAGES = "glibc.malloc.hugetlb"


def restart_with_huge_pages() -> None:
    """On CPU, XLA maps gigabytes of scratch memory anew at each step, and faulting in small pages is slow.

    glibc reads its setting only when a process starts, so this replaces the process, once.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    # Not so under a notebook's %run, where replacing the process would kill the kernel.
    owns_process = sys.orig_argv[len(sys.orig_argv) - len(sys.argv) + 1 :] == sys.argv[1:]
    if owns_process and platform.libc_ver()[0] == "glibc" and HUGE_PAGES not in tunables:
        os.environ["GLIBC_TUNABLES"] = f"{tunables}:{HUGE_PAGES}=1".lstrip(":")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def set_up_jax() -> None:
    """Keeps compiled programs between runs, unless JAX_COMPILATION_CACHE_DIR already says where."""
    import jax

    if not jax.config.values["jax_compilation_cache_dir"]:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "planet-jax" / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
