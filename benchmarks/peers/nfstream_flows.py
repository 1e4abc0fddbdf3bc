"""Prints the seconds that NFStream takes over a capture: flow statistics, dissection off."""

import sys
import time

from nfstream import NFStreamer

started = time.perf_counter()
flows = NFStreamer(sys.argv[1], n_dissections=0, statistical_analysis=True, n_meters=1)
assert sum(flow.bidirectional_packets for flow in flows)
print(time.perf_counter() - started)
