import traceback
from contextlib import contextmanager

import pytest

from ditto_runtime import DittoError


@contextmanager
def fails(code, match=None, *, retryable=False, hiding=()):
    """Expect a `DittoError` that shows none of `hiding`, even through its causes."""
    with pytest.raises(DittoError, match=match) as caught:
        yield
    assert (caught.value.code, not caught.value.non_retryable) == (code, retryable)
    shown = "".join(traceback.format_exception(caught.value, limit=0))
    assert not [secret for secret in hiding if secret in shown]
