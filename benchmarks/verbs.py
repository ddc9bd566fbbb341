"""The verbs that read a data set, by the command line and by the API, on a finished run's data.

python -m benchmarks.verbs RUN

It writes the run's report again. `predict` has benchmarks.prediction, and run.json times `train`.
"""

import sys
from pathlib import Path

import boxseek
from benchmarks.common import median_seconds, show, wall_seconds
from boxseek.api.reporting import report
from boxseek.data.check import check
from boxseek.runs.folder import RunFolder


def main(run: Path) -> None:
    folder = RunFolder(run)
    record = folder.read_record()
    data, split, found = record["data"][0], record["held_out"], folder.detections
    verbs = {
        ("check", data): lambda: check(data),
        ("evaluate", data, "--split", split, "--detections", found): lambda: boxseek.evaluate(
            data, split=split, detections=found, quiet=True
        ),
        ("report", run): lambda: report(run),
    }
    for words, call in verbs.items():
        show(f"{words[0]}, API", median_seconds(call, repeats=1, warm_ups=0), "s")
        show(f"{words[0]}, command line", wall_seconds("-m", "boxseek", *words), "s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
