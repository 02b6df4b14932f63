"""The result file: records, and the machine that they were measured on."""

import math
from collections.abc import Iterable
from dataclasses import asdict, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tiers.bench.hardware import Machine
from tiers.bench.records import Record
from tiers.dispatch.storage import read_json, write_json

FORMAT, VERSION = "gemm-tiers-bench", 1


def save(path: Path, records: Iterable[Record], machine: Machine) -> None:
    """Write a result file, whole or not at all."""
    body = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": machine._asdict(),
        "records": [to_row(record) for record in records],
    }
    write_json(path, FORMAT, VERSION, body)


def load(path: Path) -> tuple[list[Record], Machine]:
    """Read a result file, or raise a ValueError that says what is wrong with it."""
    content = read_json(path, FORMAT, VERSION)
    try:
        machine = Machine(*(content["machine"][name] for name in Machine._fields))
        peaks, bandwidths = machine.peak_gflops, machine.bandwidth_gbs
        machine = machine._replace(
            cpu=_text(machine.cpu, "cpu"),
            peak_gflops={x: _positive(peaks[x], "a peak") for x in ("float32", "float64")},
            bandwidth_gbs={int(x): _positive(bandwidths[x], "a bandwidth") for x in bandwidths},
        )
        return [from_row(row) for row in content["records"]], machine
    except KeyError as error:
        raise ValueError(f"{path} is damaged: the key {error} is missing") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def to_row(record: Record) -> dict[str, Any]:
    """Return a record as JSON holds it, which has no NaN."""
    return asdict(record) | ({} if record.ok else {"seconds": None, "gflops": None})


def from_row(row: dict[str, Any]) -> Record:
    """Undo `to_row`. Keys that a later release may have added are ignored."""
    values = {field.name: row[field.name] for field in fields(Record) if field.init}
    for field in fields(Record):
        if field.type is int:
            values[field.name] = math.ceil(_positive(values[field.name], field.name))
        elif field.type is str:
            _text(values[field.name], field.name)
    values["rounds"] = tuple(_positive(x, "a time") for x in values["rounds"])
    record = Record(**values)
    if record.ok != bool(record.rounds):
        raise ValueError(f"status {record.status!r} with {len(record.rounds)} rounds")
    return record


def _positive(value: object, name: str) -> float:
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ValueError(f"{name} is {value!r}, not a positive number")
    return value


def _text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} is {value!r}, not text")
    return value
