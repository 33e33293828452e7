"""JAX's own tests that stock XLA passes and redpoll does not, each with its reason.

    python jax_failures.py JAX_CHECKOUT GROUP...

runs ../shared/acceptance/jax_suite.py, and fails if any other test does.
"""

import re
import sys

from support import PLUGIN, ROOT, run, shared

_ALIGNMENT = "expects XLA's refusal of memory that is aligned only to its element"

KNOWN_FAILURES = {
    "lax_test.FunctionAccuracyTest.testFailureOnComplexPlane_sign_complex64": (
        "it expects XLA's inaccuracies, and skips itself where the results are right"
    ),
    "lax_control_flow_test.LaxControlFlowTest."
    "testScanGrad_jit_scan=False_jit_f=False_impl=unroll0": (
        "a second derivative in f32 misses its finite difference"
    ),
    "api_test.JitTest.test_jit_lower_compile_with_compiler_options_invalid": (
        "XLA's debug options are ignored, so their values are not type-checked"
    ),
    "api_test.JitTest.test_jit_lower_cost_analysis": "JAX skips it for every C API plugin",
    "api_test.JitTest.test_print_token_buffer_error": "a token's buffer reads as an empty array",
    "array_interoperability_test.DLPackTest.testNumpyToJax0": _ALIGNMENT,
    "array_interoperability_test.DLPackTest.testNumpyToJax2": _ALIGNMENT,
    "api_test.APITest.test_inline_optimized_hlo": "it reads the HLO that XLA's passes leave",
    "compilation_cache_test.CompilationCacheTest.test_dump_on_cache_hit": (
        "it reads the files of XLA's xla_dump_to"
    ),
    "custom_partitioning_test.CustomPartitionerTest.test_custom_partitioner_invalid_sharding": (
        "the body is partitioned, so the faulty callbacks are never called"
    ),
    "export_back_compat_test.CompatTest.test_cpu_qr_lapack_geqrf_dtype=c64": (
        "it expects LAPACK's rounding noise in the last pivot of a singular matrix"
    ),
    "jaxpr_effects_test.EffectOrderingTest.test_can_execute_python_callback": (
        "it keeps a view of a callback's operand, and reads it after the buffer is freed"
    ),
    "pmap_test.PythonPmapTest.test_jit_lower_compile_with_compiler_options_invalid": (
        "XLA's debug options are ignored, so their values are not type-checked"
    ),
}

if __name__ == "__main__":
    command = [sys.executable, shared("acceptance/jax_suite.py"), *sys.argv[1:], "--min", 0]
    output = run(*command, PYTHONPATH=ROOT / "python", REDPOLL_PLUGIN=PLUGIN)
    print(output, end="")
    failures = set(re.findall(r"^FAIL (\S+):", output, re.MULTILINE))
    if unexpected := failures - KNOWN_FAILURES.keys():
        sys.exit(f"not known to fail: {', '.join(sorted(unexpected))}")
