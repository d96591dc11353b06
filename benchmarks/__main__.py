"""Runs every benchmark, one after another: python -m benchmarks [--quick]"""

import subprocess
import sys

NAMES = (
    "accuracy",
    "adaptation",
    "users",
    "marks",
    "speed",
    "steps",
    "hostile",
    "visible",
    "released",
    "tables",
    "classes",
    "formats",
    "worker",
    "idle",
    "recovery",
    "ingest",
    "serve",
    "drift",
    "monitor",
    "history",
    "faults",
)

failed = []
for name in NAMES:
    print(f"\n== python -m benchmarks.{name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]], check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
