"""`trace.json`: a timeline in the Trace Event format, which Perfetto opens."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from waferio.files import replacing

VERSION = 1

# Core, thread, name, start, end, source.
Span = tuple[tuple[int, int], int | str, str, int, int, str]


def write_trace(path: Path, spans: Iterable[Span]) -> None:
    """A cycle is written as a microsecond, the format's unit, so that all times are whole."""
    processes: dict[tuple[int, int], int] = {}
    threads: dict[tuple[int, int | str], int] = {}
    events: list[dict[str, Any]] = []
    # A span that holds others must come before them.
    for core, thread, name, start, end, source in sorted(spans, key=lambda s: (s[3], -s[4])):
        pid = processes.setdefault(core, len(processes) + 1)
        tid = threads.setdefault((pid, thread), len(threads) + 1)
        event = {"ph": "X", "pid": pid, "tid": tid, "name": name, "ts": start, "dur": end - start}
        events.append(event | {"args": {"source": source}} if source else event)
    names = [_naming("process_name", f"core {core}", pid=pid) for core, pid in processes.items()]
    for (pid, thread), tid in threads.items():
        names.append(_naming("thread_name", _thread_name(thread), pid=pid, tid=tid))
    content = {"otherData": {"version": VERSION, "unit": "cycles"}, "traceEvents": names + events}
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, separators=(",", ":")), encoding="utf-8")


def _naming(kind: str, name: str, **whose: int) -> dict[str, Any]:
    return {"ph": "M", **whose, "name": kind, "args": {"name": name}}


def _thread_name(thread: int | str) -> str:
    if isinstance(thread, str):
        return thread
    return f"microthread {thread}" if thread else "core"
