import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

PARTS = ("capture", "services", "model", "scorer", "commands")

chosen = sys.argv[1:] or PARTS
if not set(chosen) <= set(PARTS):
    sys.exit(f"the parts are: {', '.join(PARTS)}")
print("| Work | cpsnet | Peer | Ratio |\n|---|---|---|---|")
for part in chosen:
    with TemporaryDirectory(prefix="cpsnet-bench-") as scratch:
        for figure in import_module(f"benchmarks.{part}").measure(Path(scratch)):
            print(figure, flush=True)
