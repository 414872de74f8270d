"""How near the endpoint back end comes to the ideal rate, and whether it survives faults and a kill.

The server is on loopback and takes a fixed time per reply. The client is a process of its own, and does all that a
run does: it builds prompts, stores replies and keeps a journal. Exits 1 if a check fails.
"""

import argparse
import asyncio
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from vuleval.core.interfaces import Setup
from vuleval.core.progress import Progress
from vuleval.core.records import Sample, Verdict
from vuleval.methods.registry import find_card
from vuleval.tasks.base.journals import Journals, predict_all

TARGET = 0.5


def client(url: str, folder: Path, count: int, concurrency: int) -> None:
    import openai  # noqa: F401 (imported before the clock starts, as the rate is what is measured)

    card = find_card("detector", "llm")
    params = card.resolve(changes={"model": "toy", "base_url": url, "concurrency": concurrency, "backoff_s": 0.05})
    body = "".join(f"    total += buffer[{line}] * weight;\n" for line in range(30))
    samples = [Sample(str(n), f"int sample_{n}(void) {{\n{body}}}") for n in range(count)]
    detector = card.build(Setup(params, cache_dir=folder))
    wall, cpu = time.perf_counter(), time.process_time()
    outcomes = predict_all("llm", detector, samples, Journals(folder, "journal"), Progress())
    took = {"wall_s": time.perf_counter() - wall, "cpu_s": time.process_time() - cpu}
    right = sum(isinstance(found, Verdict) and found.predicted == int(key) % 2 for key, found in outcomes.items())
    print(json.dumps(took | {"outcomes": len(outcomes), "right": right}))


class Server:
    def __init__(self, delay_s: float) -> None:
        self.delay_s, self.fault_share = delay_s, 0.0
        self.asked: list[int] = []
        self.faults: Counter[str] = Counter()
        self._chance = random.Random(0)

    def _response(self, number: int) -> bytes | None:
        status, body = "200 OK", ""
        if self._chance.random() < self.fault_share:
            status = self._chance.choice(["429 Slow\r\nretry-after-ms: 20", "500 Oops", "dropped"])
            self.faults[status.split()[0]] += 1
            if status == "dropped":
                return None
        else:
            text = f"Sample {number}.\nVULNERABLE: {'YES' if number % 2 else 'NO'}"
            body = json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})
        return (
            f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
        )

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
                self.asked.append(number := int(re.findall(rb"sample_(\d+)", body)[0]))
                await asyncio.sleep(self.delay_s)
                if (response := self._response(number)) is None:
                    break
                writer.write(response)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()


async def measure(options: argparse.Namespace, scratch: Path) -> bool:
    server, count = Server(options.delay_ms / 1000), options.samples
    listener = await asyncio.start_server(server.serve, "127.0.0.1", 0, backlog=1024)
    url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"

    async def start(name: str) -> asyncio.subprocess.Process:
        server.asked.clear()
        arguments = [*sys.argv[1:], "--client", url, str(scratch / name)]
        return await asyncio.create_subprocess_exec(
            sys.executable, __file__, *arguments, stdout=asyncio.subprocess.PIPE
        )

    async def finish(name: str) -> dict[str, float]:
        return json.loads((await (await start(name)).communicate())[0])

    clean = await finish("clean")
    ideal_s = count * server.delay_s / options.concurrency
    share = ideal_s / clean["wall_s"]
    print(f"{count:,} samples in {clean['wall_s']:.2f} s; the ideal is {ideal_s:.2f} s: {share:.0%} of the ideal rate")
    print(f"client CPU: {1000 * clean['cpu_s'] / count:.2f} ms per sample")

    server.fault_share = 0.05
    victim = await start("faulty")
    while len(server.asked) < count / 2 and victim.returncode is None:
        await asyncio.sleep(0.01)
    victim.kill()
    await victim.wait()
    stored = {int(re.findall(r"Sample (\d+)", path.read_text())[0]) for path in (scratch / "faulty").rglob("*.json")}
    resumed = await finish("faulty")
    again = len(stored & set(server.asked))
    print(f"faults: {dict(sorted(server.faults.items()))}; killed with {len(stored):,} replies stored")
    print(f"resumed: {resumed['outcomes']:,} outcomes, {resumed['right']:,} right, {again} stored replies asked again")
    listener.close()
    return share >= TARGET and bool(stored) and not again and clean["right"] == resumed["right"] == count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--delay-ms", type=float, default=100)
    parser.add_argument("--client", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.client:
        client(options.client[0], Path(options.client[1]), options.samples, options.concurrency)
        return
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not asyncio.run(measure(options, Path(scratch))))


if __name__ == "__main__":
    main()
