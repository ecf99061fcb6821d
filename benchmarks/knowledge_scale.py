"""Time, memory and space of one collection, on the text files under the given folders.

    python benchmarks/knowledge_scale.py --chunks 100000 FOLDER...
    python benchmarks/knowledge_scale.py --workspace FOLDER...

Starts a Redis of its own. Files with the same content count once. If the folders hold too little, their text is
used again under new keys, and the report says so. Reading the files is not timed.
"""

import argparse
import gzip
import json
import os
import random
import re
import resource
import statistics
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from airwing.client.collection import AsyncCollection, Collection
from airwing.records.knowledge import Document
from airwing.stores.knowledge.chunks import passages
from airwing.stores.knowledge.library import Library
from airwing.stores.knowledge.store import KnowledgeStore
from airwing.stores.redis.documents import RedisDocumentStore
from airwing.stores.redis.link import Link

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.redis_server import RedisServer

TEXT = re.compile(r"\.(py|pyi|md|rst|txt|html|h|hpp|c|cc|js|ts|go|rs|java|pm|pod|rb|tcl|vim|\d\w*\.gz)$")
MAX_FILE_BYTES = 1_000_000
QUERIES = 200


def texts(folders):
    paths = sorted(Path(top, name) for each in folders for top, _, names in os.walk(each) for name in names)
    paths = [path for path in paths if TEXT.search(path.name)]
    random.Random(0).shuffle(paths)
    seen = set()
    for path in paths:
        try:
            with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
            if len(data) <= MAX_FILE_BYTES and hash(data) not in seen and data.strip():
                seen.add(hash(data))
                yield str(path), data.decode()
        except (OSError, ValueError, EOFError):
            continue


def write_corpus(folders, wanted, path):
    """Returns a line on the corpus, its chunks, and a sample of its lines."""
    rng, sample, chunks, size, documents = random.Random(1), [], 0, 0, 0
    with path.open("w") as file:
        for turn in range(wanted):
            for key, text in texts(folders):
                for place, _ in passages(Document(key, text)):
                    chunks += 1
                    if rng.random() < 4 * QUERIES / wanted:
                        sample.append(rng.choice(text[place.start : place.stop].split("\n")))
                print(json.dumps([f"{turn}{key}", text]), file=file)
                size, documents = size + len(text.encode()), documents + 1
                if chunks >= wanted:
                    repeats = f"text used up to {turn + 1} times" if turn else "no file repeated"
                    return f"{chunks:,} chunks, {documents:,} files, {size / 1e6:,.0f} MB, {repeats}", chunks, sample
            if not chunks:
                break
    raise SystemExit("These folders hold no text files.")


def queries(sample):
    """Drawn from the corpus's own lines, so every one has hits, and common words come up as often as they occur."""
    rng = random.Random(2)
    lines = [line.strip() for line in sample if len(re.findall(r"[A-Za-z]\w{3,}", line)) >= 2][:QUERIES]
    words = [re.findall(r"[A-Za-z]\w{3,}", line) for line in lines]
    return {
        "search, a line's words": [" ".join(each[:8]) for each in words],
        "grep, 20 characters of a line": [line[:20] for line in lines],
        "grep, a line's longest word": [max(each, key=len) for each in words],
        "grep, any word of a line": [rng.choice(each) for each in words],
        "grep, the letter e": ["e"],
    }


@contextmanager
def timed(into):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    into.append((time.perf_counter() - wall, time.process_time() - cpu))


def report(name, times):
    wall, cpu = (sorted(each) for each in zip(*times, strict=True))
    print(
        f"{name:32} median {statistics.median(wall) * 1e3:7.1f} ms (CPU {statistics.median(cpu) * 1e3:.1f}), "
        f"p95 {wall[int(len(wall) * 0.95)] * 1e3:.1f}, most {wall[-1] * 1e3:.1f}"
    )


def memory():
    now, peak = psutil.Process().memory_info(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return f"RSS {now.rss / 1e6:.0f} MB ({now.shared / 1e6:.0f} of it mapped files), peak {peak / 1e6:.0f} MB"


def scale(folders, wanted, work):
    about, chunks, sample = write_corpus(folders, wanted, work / "corpus")
    print(f"{about}\nbefore: {memory()}")
    with RedisServer(work) as server, (work / "corpus").open() as corpus:
        collection = Collection(AsyncCollection(Library(RedisDocumentStore(Link(server.url)), work), "bench"))
        empty, times = server.redis.info()["used_memory"], []
        with timed(times):
            collection.add_many(map(json.loads, corpus))
        print(f"add_many: {times[0][0]:.1f} s (CPU {times[0][1]:.1f}); {memory()}")
        with timed(times):
            took = longest_stall(lambda: collection.search("first"), 0.005)
        print(f"first search: {took} (CPU {times[1][1]:.1f} s); {memory()}")
        wall, cpu = map(sum, zip(*times, strict=True))
        print(f"ingest to searchable: {chunks / wall:,.0f} chunks/s ({chunks / cpu:,.0f} a CPU second)")
        with timed(times):
            for thread in threading.enumerate():
                if thread.name == "airwing-merge":
                    thread.join()
        print(f"merges went on for {times[2][0]:.1f} s; {memory()}")
        disk = sum(path.stat().st_size for path in (work / "knowledge").rglob("*"))
        print(f"Redis {(server.redis.info()['used_memory'] - empty) / 1e6:,.1f} MB, disk {disk / 1e6:,.1f} MB")

        for name, texts in queries(sample).items():
            ask, times = collection.search if name.startswith("search") else collection.grep, []
            for text in texts:
                with timed(times):
                    ask(text)
            report(name, times)
        for name, pause in (("first search after one add", 1), ("the same, with no pause between", 0)):
            times = []
            for number in range(20):
                time.sleep(pause)
                collection.add(word := f"fresh{pause}x{number}", f"One more document, called {word}.")
                with timed(times):
                    hits = collection.search(word)
                assert hits[0].key == word
            report(name, times)
        slowest = max((entry["duration"] for entry in server.redis.slowlog_get(128)), default=0)
        print(f"slowest Redis command: {f'{slowest / 1e3:.0f}' if slowest else 'under 10'} ms\nafter: {memory()}")


def longest_stall(work, tick=0.001):
    """How long `work`, on a thread, kept this thread from running; and how long it took."""
    thread, longest = threading.Thread(target=work), 0
    began = last = time.perf_counter()
    thread.start()
    while thread.is_alive():
        time.sleep(tick)
        longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
    return f"{last - began:.2f} s, longest stall {longest * 1e3:.0f} ms"


def workspace(folders):
    """What `KnowledgeStore()` costs a worker that holds one for each job."""
    stores, times = [KnowledgeStore() for _ in range(1_000)], []
    print(f"1,000 empty stores: {memory()}")
    for store in stores:
        store.add("notes.txt", "A few words of a tool's output. " * 100)
        with timed(times):
            store.search("words")
    report("first search of a store", times)
    print(f"1,000 searched stores: {memory()}, {psutil.Process().num_threads()} threads")
    parts, size = [], 0
    for _, text in texts(folders):
        parts.append(text)
        if (size := size + len(text)) > 50e6:
            break
    for shape, text in (("lines", "".join(parts)), ("one line", "".join(parts).replace("\n", " "))):
        store = KnowledgeStore()
        for call, *arguments in ((store.add, "big", text), (store.grep, "return"), (store.search, "return")):
            took = longest_stall(lambda call=call, arguments=arguments: call(*arguments))
            print(f"{size / 1e6:.0f} MB, {shape}, {call.__name__}: {took}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--chunks", type=int, default=10_000)
    parser.add_argument("--workspace", action="store_true", help="measure stores in memory instead")
    arguments = parser.parse_args()
    if arguments.workspace:
        return workspace(arguments.folders)
    with tempfile.TemporaryDirectory() as work:
        return scale(arguments.folders, arguments.chunks, Path(work))


if __name__ == "__main__":
    main()
