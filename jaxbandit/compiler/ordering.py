"""Orders a loop's instructions so that the processor always has independent work in sight."""

import heapq
import itertools
import re
from collections.abc import Iterable

_NAME = re.compile(r"%v\d+")
# Cycles until a result is ready, on a typical processor. Those with 0 fold into a neighbour.
_LATENCY = {"sqrt": 14, "fdiv": 11, "load": 6, "fma": 4, "fmul": 3, "fadd": 3, "fsub": 3}
_LATENCY |= dict.fromkeys(("bitcast", "sext", "icmp slt", "element"), 0)
_KIND = re.compile("|".join(_LATENCY))
_ISSUED_PER_CYCLE = 4.5
# Shorter runs fit in the processor's own window, and reordering longer ones only spills registers.
_WORTH_ORDERING = range(200, 1500)


def schedule(lines: Iterable[str]) -> list[str]:
    """Between one store or branch and the next, put the longest chains first and fill their waits.

    A loop's body often holds two long chains of slow operations. One after the other they
    outrun the processor's window; woven together they overlap.
    """
    ordered: list[str] = []
    for pure, group in itertools.groupby(
        lines, lambda line: line[0] == "%" and " phi " not in line
    ):
        run = list(group)
        ordered += _by_critical_path(run) if pure and len(run) in _WORTH_ORDERING else run
    return ordered


def _by_critical_path(lines: list[str]) -> list[str]:
    latency = [_LATENCY[kind[0]] if (kind := _KIND.search(line)) else 1 for line in lines]
    users: list[list[int]] = [[] for _ in lines]
    missing: list[int] = []
    defined: dict[str, int] = {}
    for n, line in enumerate(lines):
        result, *operands = _NAME.findall(line)
        sources = {defined[name] for name in operands if name in defined}
        for source in sources:
            users[source].append(n)
        missing.append(len(sources))
        defined[result] = n
    height = latency.copy()
    for n in reversed(range(len(lines))):
        height[n] += max((height[user] for user in users[n]), default=0)

    earliest, now, order = [0.0] * len(lines), 0.0, []
    waiting = [(0.0, n) for n, count in enumerate(missing) if not count]
    ready: list[tuple[int, int]] = []
    while waiting or ready:
        now = now if ready else max(now, waiting[0][0])
        while waiting and waiting[0][0] <= now:
            n = heapq.heappop(waiting)[1]
            heapq.heappush(ready, (-height[n], n))
        n = heapq.heappop(ready)[1]
        order.append(lines[n])
        for user in users[n]:
            earliest[user] = max(earliest[user], now + latency[n])
            missing[user] -= 1
            if not missing[user]:
                heapq.heappush(waiting, (earliest[user], user))
        now += bool(latency[n]) / _ISSUED_PER_CYCLE
    return order
