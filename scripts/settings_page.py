"""Prints docs/settings.md from the settings' own docstrings. A test keeps the two the same."""

import json

from boxseek.config.presets import PRESETS
from boxseek.config.schema import Config, Section

INTRODUCTION = """\
# Settings

A run starts from a preset. A TOML file (`--config`) is laid over that, and `--set` over both:

```sh
boxseek train data --out run --preset fast --set learner.gamma=0.9 --set 'classes=["cow"]'
```

A value is TOML, or else plain text. A run's `config.toml` holds every setting, and works as
`--config`. In Python, pass `settings={"learner.gamma": 0.9}`.

Settings that can't work are refused before the data is read. That includes sizes that would exhaust
memory, such as a `neck.width` over 4,096, and any number but the seed over 10⁹.

With no flags, the length of training follows the size of the data. `--minutes N` stretches or
shrinks every schedule to fit instead. If encoding alone would take over 60% of that time, the run
says so, and trains and scores on the random sample that it has encoded by then. A time that is
too short to learn anything on this machine is refused before encoding.

| Variable | Meaning |
|---|---|
| `BOXSEEK_CACHE` | Where features and downloads are kept; `~/.cache/boxseek` if unset. Safe to delete between runs. The `default` preset keeps 0.5 MB an image. |
| `BOXSEEK_CACHE_GB` | The most that cached features may take; 20 if unset. Before a run encodes, the least recently used are deleted to make room. What a live run needs is kept, even past this limit. A damaged file is encoded again. |
| `BOXSEEK_REDIS_URL`, `BOXSEEK_REDIS_PASSWORD` | An outside Redis: see [cluster.md](cluster.md). |
| `OMP_NUM_THREADS` | The cores to use on this machine. |
"""  # noqa: E501


def shown(value: object) -> str:
    return "unset" if value is None else f"`{json.dumps(value)}`"


def meaning(section: Section, name: str) -> str:
    return " ".join(type(section).model_fields[name].description.split())


def table(section: Section, prefix: str = "") -> str:
    rows = [
        f"| `{prefix}{name}` | {shown(value)} | {meaning(section, name)} |"
        for name, value in section
        if not isinstance(value, Section)
    ]
    return "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows, ""])


def main() -> None:
    print(INTRODUCTION, "## Presets\n", "| Preset | What it changes |", "|---|---|", sep="\n")
    for name, changes in PRESETS.items():
        listed = ", ".join(f"`{key}={json.dumps(value)}`" for key, value in changes.items())
        print(f"| `{name}` | {listed or 'Nothing'} |")
    print("\n## The whole run\n", table(Config()), sep="\n", end="")
    for name, section in Config():
        if isinstance(section, Section):
            print(f"\n## `{name}`\n\n{section.__doc__}\n\n{table(section, f'{name}.')}", end="")


if __name__ == "__main__":
    main()
