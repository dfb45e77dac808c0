"""One line of a benchmark's table."""
import statistics


def report(label, samples, unit, peer=None, peer_name="haproxy"):
    middle = statistics.median(samples)
    ratio = f"{middle / statistics.median(peer):6.2f} x {peer_name}" if peer else ""
    spread = f"({min(samples):.1f} to {max(samples):.1f})"
    print(f"{label:<48}{middle:8.1f} {unit:<4}{spread}".ljust(84) + ratio, flush=True)
