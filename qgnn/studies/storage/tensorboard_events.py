"""A run's curves as the bytes of a TensorBoard event file."""

import io
import math
import time
from collections.abc import Mapping, Sequence

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

# TensorBoard's checksums are computed in Python, so a point for every epoch would cost as much as some runs.
MAX_POINTS = 100


def encode_curves(curves: Mapping[str, Sequence[tuple[int, float]]]) -> bytes:
    """Long curves are thinned evenly, keeping their last point."""
    now = time.time()
    events: dict[int, Event] = {}
    for name, points in curves.items():
        for step, value in points[:: -max(1, math.ceil(len(points) / MAX_POINTS))]:
            if step not in events:
                events[step] = Event(wall_time=now, step=step)
            events[step].summary.value.add(tag=name, simple_value=value)
    buffer = io.BytesIO()
    writer = RecordWriter(buffer)
    writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
    for step in sorted(events):
        writer.write(events[step].SerializeToString())
    return buffer.getvalue()
