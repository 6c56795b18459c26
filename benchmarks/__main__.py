"""Compile time and steady throughput of both halves. Run it on an idle machine: python -m benchmarks"""

from benchmarks import operators, pinn_steps
from experiments.results import hardware

timings = dict(pinn_steps.run() + operators.run())
print(f"{hardware()}\n\n| Work | Compile, s | Steady, ms | Per second |\n| --- | --- | --- | --- |")
for name, timing in timings.items():
    steady = timing.steady_seconds
    print(f"| {name} | {timing.compile_seconds:.1f} | {1e3 * steady:.3g} | {1 / steady:.3g} |")
ratio = timings[pinn_steps.NESTED].steady_seconds / timings[pinn_steps.FUSED].steady_seconds
print(f"\nThe fused step is {ratio:.2f} times as fast as nested jvp.")
