import gc
import os
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import pytest

# The command line would otherwise keep compiled code in the home folder.
os.environ["CROWDJAX_CACHE"] = os.path.join(tempfile.gettempdir(), f"crowdjax-tests-{os.getuid()}")

# No test may download public data: this mirror is a folder that holds none of it.
os.environ["CROWDJAX_MIRROR"] = os.path.dirname(__file__)

# The tests spend most of their time compiling. So workers and subprocesses share compiled code,
# which is not optimised unless a test is marked `optimised`, and has no notes of source lines.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", os.environ["CROWDJAX_CACHE"] + "-compiled")
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
if version("jax").startswith("0.10."):  # XLA aborts on a flag that it does not know
    os.environ.setdefault(
        "XLA_FLAGS",
        "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
        "--xla_cpu_use_fusion_emitters=false --xla_cpu_multi_thread_eigen=false "
        "--xla_cpu_parallel_codegen_split_count=1 --xla_cpu_opt_preset=FAST_COMPILE",
    )

# Tracing makes millions of objects that live on, and the collector would keep walking them.
gc.set_threshold(200_000, 20, 100)


def pytest_sessionfinish():
    gc.freeze()  # or the process spends seconds collecting what it is about to drop


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CROWDJAX_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, which CROWDJAX_NO_SKIPS forbids: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def room_for_compiled_code():
    """Compiled code takes memory maps, and XLA crashes at Linux's usual limit of 65,530."""
    began = time.perf_counter()
    yield
    maps = Path("/proc/self/maps")
    may_have_compiled = "jax" in sys.modules and time.perf_counter() - began > 0.1
    if may_have_compiled and maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        sys.modules["jax"].clear_caches()
        gc.collect()


@pytest.fixture(autouse=True)
def optimised_where_marked(request):
    if not request.node.get_closest_marker("optimised"):
        yield
        return
    import jax

    usual = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", usual)


@pytest.fixture
def x64():
    import jax

    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module")
def own_registry():
    """What a module registers is forgotten after it."""
    import crowdjax as cj
    from crowdjax.core.protocols import registry

    for protocol in (cj.LabelKind, cj.Model, cj.Algorithm, cj.Calibrator, cj.Score):
        registry.registered(protocol)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_REGISTERED", dict(registry._REGISTERED))
        yield
