"""Carries packets between two TUN devices, late and not always. It needs no kernel module.

Arguments: both devices' descriptors, the delay [s] and the share lost, each way. SIGUSR1 cuts the
link and SIGUSR2 mends it.
"""

import os
import random
import select
import signal
import sys
import time
from collections import deque


def carry(one, other, delay, loss):
    across, queue, chance, lost = {one: other, other: one}, deque(), random.Random(0), [loss]
    signal.signal(signal.SIGUSR1, lambda *_: lost.append(1.0))
    signal.signal(signal.SIGUSR2, lambda *_: lost.append(loss))
    while True:
        wait = max(queue[0][0] - time.monotonic(), 0) if queue else None
        for device in select.select(list(across), [], [], wait)[0]:
            packet = os.read(device, 2048)
            if chance.random() >= lost[-1]:
                queue.append((time.monotonic() + delay, across[device], packet))
        while queue and queue[0][0] <= time.monotonic():
            os.write(*queue.popleft()[1:])


if __name__ == "__main__":
    carry(*map(int, sys.argv[1:3]), *map(float, sys.argv[3:]))
