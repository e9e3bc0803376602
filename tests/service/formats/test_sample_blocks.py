"""The bytes in which snapshots keep their samples."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from alertscore.core.record.snapshots import STALE, Samples, digest_of
from alertscore.service.formats.samples.sample_blocks import Unpacked, encode

bits = st.integers(-(2**63), 2**63 - 1).map(lambda n: np.int64(n).view(np.float64))
decimals = st.integers(-(10**12), 10**12).map(lambda n: n / 100)


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 2**43), bits | decimals), min_size=1), max_size=4)
)
def test_a_block_gives_back_every_bit(rows):
    rows += [[(n, np.int64(STALE).view(np.float64) if n == 7 else n / 100) for n in range(99)]]
    series = [
        Samples({"n": str(n)}, np.array([t for t, _ in own]), np.array([v for _, v in own]))
        for n, own in enumerate(rows)
    ]
    block = Unpacked(data := encode(series), digest_of(data))
    for number, sent in enumerate(series):
        back = block.samples(number)
        assert (back.labels, back.times.tolist()) == (sent.labels, sent.times.tolist())
        assert back.values.tobytes() == sent.values.tobytes()
