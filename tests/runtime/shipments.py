"""Shapes in a module that the sandbox passes through, and never imports by name."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date

from ditto_runtime import Value


@dataclass
class Parcel:
    sent: date


@dataclass
class Letter:
    sent: date


class Shipment(Value):
    parcel: Parcel
