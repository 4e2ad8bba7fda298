"""Hands on another module's names, as a package does."""

from tests.runtime.shipments import Letter, Shipment

__all__ = ["Letter", "Shipment"]
