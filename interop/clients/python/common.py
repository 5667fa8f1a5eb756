"""The command line that ../clients.ts describes, for both Python clients."""
import sys
import threading
import time

HEADERS = [("origin", b"interop")]
input_closed = threading.Event()
owned = set()


def report_record(partition, offset, key, value, headers):
    origin = dict(headers)["origin"]
    sys.stdout.write(f"record\t{partition}\t{offset}\t{key.decode()}\t{value.decode()}\t{origin.decode()}\n")


def report_ownership(gained=(), lost=()):
    owned.update(each.partition for each in gained)
    owned.difference_update(each.partition for each in lost)
    sys.stdout.write(f"owns\t{time.time_ns() // 1_000_000}\t{','.join(map(str, owned))}\n")


def main(produce, consume):
    mode, bootstrap, *rest = sys.argv[1:]
    if mode == "produce":
        produce(bootstrap, *rest, [line.split(b"\t") for line in sys.stdin.buffer.read().splitlines()])
    else:
        threading.Thread(target=lambda: (sys.stdin.read(), input_closed.set()), daemon=True).start()
        consume(bootstrap, rest[0], rest[1], rest[2:])
