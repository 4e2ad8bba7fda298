"""The release report: a conversation that ends in a local draft, written from the user's `source.json`."""

from ._application import RELEASE
from ._request import ReleaseSetup, ReleaseSource

__all__ = ["RELEASE", "ReleaseSetup", "ReleaseSource"]
