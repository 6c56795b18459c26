"""Time and memory to read a sensor file of a million rows: `python -m benchmarks.reading`.

Each form is read in a new process, three times, and the median is printed. The time includes importing
pandas, and the memory is the peak of the whole process.
"""

import argparse
import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

READ = """
import json, resource, sys, time
import jaxpde as jp
read = jp.read_observations
began, cpu = time.perf_counter(), time.process_time()
readings = read(sys.argv[1]).select(["x", "t"], ["T"])
took = time.perf_counter() - began, time.process_time() - cpu
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(json.dumps([*took, peak, len(readings["T"])]))
"""
# Each form's row of headings, and the format of its other rows.
FORMS = {
    "commas": ("x,t,T", "{x:.4f},{t:.2f},{T:.5f}"),
    "semicolons, decimal commas": ("x;t;T", "{x:.4f};{t:.2f};{T:.5f}"),
    "spaces, 19 digits": ("x t T", "{x:.18e} {t:.18e} {T:.18e}"),
    "timestamps": ("x,t,T", "{x:.4f},{date},{T:.5f}"),
}


def write(path: Path, form: str, rows: int) -> None:
    """Row by row, because a child process can inherit this one's peak of memory."""
    headings, pattern = FORMS[form]
    with path.open("w") as file:
        print(headings, file=file)
        for i in range(rows):
            date = datetime(2024, 3, 1) + timedelta(seconds=i)
            row = pattern.format(x=i % 97 / 97, t=i / 100, T=300 + i * 0.618034 % 50, date=date)
            print(row.replace(".", ",") if ";" in row else row, file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Form | File, MB | Seconds | CPU seconds | Peak, MB |\n| --- | --- | --- | --- | --- |")
    with TemporaryDirectory() as folder:
        path = Path(folder, "readings.csv")
        for form in FORMS:
            write(path, form, arguments.rows)
            command = [sys.executable, "-c", READ, path]
            runs = [json.loads(subprocess.check_output(command)) for _ in range(arguments.rounds)]
            seconds, cpu, peak, rows = map(median, zip(*runs, strict=True))
            assert rows == arguments.rows
            print(f"| {form} | {path.stat().st_size / 1e6:.0f} | {seconds:.1f} | {cpu:.1f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
