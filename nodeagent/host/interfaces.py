"""The node's network interfaces and their counters."""

from pathlib import Path

from nodeagent.host.addressing import POD_SIDE, route_rows
from nodeagent.host.seam import Interface


def _default_interfaces() -> list[str]:
    """IPv4's before IPv6's, and the lowest metric first."""
    four = [(int(row[6]), row[0]) for row in route_rows("/proc/net/route") if row[1] == row[7] == "00000000"]
    six = [(int(row[5], 16), row[-1]) for row in route_rows("/proc/net/ipv6_route") if row[1] == "00"]
    return [name for _, name in sorted(four) + sorted(six) if name != "lo"]


def _is_shown(name: str) -> bool:
    return name != "lo" and not name.startswith(POD_SIDE)


def _in_order(names: list[str]) -> list[str]:
    others = sorted(name for name in names if _is_shown(name))
    return [name for name in dict.fromkeys(_default_interfaces() + others) if name in names]


def node_interfaces() -> list[Interface]:
    found = _read_counters("/proc/net/dev")
    return [found[name] for name in _in_order(list(found))]


def process_interfaces(pid: int) -> list[Interface]:
    found = _read_counters(f"/proc/{pid}/net/dev")
    return [found[name] for name in sorted(found) if _is_shown(name)]


def _read_counters(path: str) -> dict[str, Interface]:
    found = {}
    for line in Path(path).read_text(errors="replace").split("\n")[2:-1]:
        label, _, rest = line.rpartition(":")
        name, counters = label.strip(), [int(word) for word in rest.split()]
        rx_bytes, rx_packets, rx_errors, rx_dropped = counters[:4]
        tx_bytes, tx_packets, tx_errors, tx_dropped = counters[8:12]
        found[name] = Interface(
            name, rx_bytes, rx_errors, tx_bytes, tx_errors, rx_packets, rx_dropped, tx_packets, tx_dropped
        )
    return found
