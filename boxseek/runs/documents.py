"""Reading the JSON files of runs and models, which may be damaged or from a later version."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from boxseek.common.errors import BoxseekError

T = TypeVar("T")

FAULTS_SHOWN = 3


def read_document(
    path: Path, shape: type[T], error: type[BoxseekError], version: int | None = None
) -> T:
    """The file as a `shape`, or an `error` that names it. `version` is the newest `format` read."""
    try:
        fields = json.loads(path.read_bytes())
        found = fields.get("format") if isinstance(fields, dict) else None
        if version is not None and found not in range(1, version + 1):
            if not isinstance(found, int):
                raise ValueError("it has no format number")
            raise error(
                f"{path}: has format {found}, and this one reads up to {version}. Upgrade boxseek."
            )
        return TypeAdapter(shape).validate_python(fields)
    except OSError as cause:
        raise error(f"{path}: can't be read ({cause.strerror}).") from cause
    except (ValueError, RecursionError) as cause:
        raise error(
            f"{path}: is damaged ({_reason(cause)}). Copy it again, or train again."
        ) from cause


def _reason(cause: Exception) -> str:
    if isinstance(cause, ValidationError):
        faults = cause.errors()[:FAULTS_SHOWN]
        return "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'its contents'}: {fault['msg']}"
            for fault in faults
        )
    return "it is nested too deeply" if isinstance(cause, RecursionError) else str(cause)
