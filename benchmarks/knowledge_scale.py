"""Time, memory and space of one collection, on the text files under the given folders. Prints Markdown.

    python benchmarks/knowledge_scale.py FOLDER... [--chunks 10000 100000 1000000] [--model NAME] [--bm25s]
    python benchmarks/knowledge_scale.py FOLDER... --workspace

Each size gets a process and a Redis of its own. Files with the same content count once. Past 100,000 chunks, or if
the folders hold too little, the text is used again under new keys, and the report says so. Reading files is not timed.
With --model, that model embeds each query, and the passages get random vectors of its size.
"""

import argparse
import asyncio
import gzip
import itertools
import json
import multiprocessing
import os
import random
import re
import resource
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import psutil
from harness import made_up_vectors

from airwing.client.collection import AsyncCollection, Collection
from airwing.context import Context
from airwing.records.knowledge import Document
from airwing.stores.knowledge.chunks import passages
from airwing.stores.knowledge.library import Library
from airwing.stores.knowledge.store import KnowledgeStore
from airwing.stores.redis.connection import RedisConnection
from airwing.stores.redis.documents import RedisDocumentStore
from airwing.tools import get_knowledge_tools

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.redis_server import RedisServer

TEXT = re.compile(r"\.(py|pyi|md|rst|txt|html|h|hpp|c|cc|js|ts|go|rs|java|pm|pod|rb|tcl|vim|\d\w*\.gz)$")
MAX_FILE_BYTES = 1_000_000
MAX_GATHERED = 100_000
QUERIES = 200
SECONDS_A_ROW = 4
ADDS = 30
PARTS = 100  # a filter keeps the documents of one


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


def gather(folders, wanted, path):
    """Write the corpus, a file to a line. Returns each file's chunks, bytes and a few lines, for queries."""
    rng, files, chunks = random.Random(1), [], 0
    with path.open("w") as corpus:
        for key, text in texts(folders):
            places = [place for place, _ in passages(Document(key, text))]
            lines = [rng.choice(text[place.start : place.stop].split("\n"))[:200] for place in places[::8]]
            files.append((len(places), len(text.encode()), lines))
            print(json.dumps([key, text]), file=corpus)
            if (chunks := chunks + len(places)) >= wanted:
                break
    if not files:
        raise SystemExit("These folders hold no text files.")
    return files


def documents(path):
    for turn in itertools.count():
        with path.open() as corpus:
            for number, (key, text) in enumerate(map(json.loads, corpus)):
                yield Document(f"{turn}{key}", text, metadata={"part": (number + turn) % PARTS})


def queries(sample):
    """Drawn from the corpus's own lines, so every one has hits, and common words come up as often as they occur."""
    rng = random.Random(2)
    lines = [line.strip() for line in sample if len(re.findall(r"[A-Za-z]\w{3,}", line)) >= 2]
    lines = rng.sample(lines, min(len(lines), QUERIES))
    words = [re.findall(r"[A-Za-z]\w{3,}", line) for line in lines]
    return {
        "search, a line's words": [" ".join(each[:8]) for each in words],
        "search, with a filter that keeps 1%": [" ".join(reversed(each[:8])) + "?" for each in words],  # none is cached
        "grep, 20 characters of a line": [line[:20] for line in lines],
        "grep, a line's longest word": [max(each, key=len) for each in words],
        "grep, any word of a line": [rng.choice(each) for each in words],
        "the same, and reading `total`": [rng.choice(each) for each in words],
        "grep, the letter e": ["e"],
    }


@contextmanager
def timed(into):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    into.append((time.perf_counter() - wall, time.process_time() - cpu))


def spread(times):
    wall, cpu = (sorted(each) for each in zip(*times, strict=True))
    median, p95, most = (each * 1e3 for each in (statistics.median(wall), wall[int(len(wall) * 0.95)], wall[-1]))
    return f"{median:,.1f} ms ({statistics.median(cpu) * 1e3:,.1f})" + f"; {p95:,.0f}; {most:,.0f}" * (len(wall) > 1)


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def own_mb():
    """Less the index's files, which are mapped and which the system takes back at need."""
    now = psutil.Process().memory_info()
    return (now.rss - now.shared) / 1e6


def searches(store, loop):
    """`search_knowledge`, without and with a filter."""
    tools = (get_knowledge_tools()[-1].bind(Context(knowledge=each)) for each in (store, store.restricted({"part": 7})))
    return [lambda text, tool=tool: loop.run(tool.execute(query=text)) for tool in tools]


def peer_searches(corpus):
    """The same by bm25s, on the same passages, in memory."""
    import bm25s
    import numpy as np
    import Stemmer

    texts, kept = [], []
    for document in corpus:
        for place, _ in passages(document):
            texts.append(document.text[place.start : place.stop])
            kept.append(document.metadata["part"] == 7)
    options = {"stopwords": "english", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    (index := bm25s.BM25()).index(bm25s.tokenize(texts, **options), show_progress=False)
    return [
        lambda text, mask=mask: index.retrieve(
            bm25s.tokenize([text], **options), k=5, weight_mask=mask, show_progress=False
        )
        for mask in (None, np.array(kept, np.float32))
    ]


def timed_row(ask, texts):
    times, deadline = [], time.monotonic() + SECONDS_A_ROW
    for text in itertools.takewhile(lambda _: time.monotonic() < deadline, texts):
        with timed(times):
            ask(text)
    return spread(times) + f", of {len(times)}" * (len(times) < len(texts))


def measure(path, files, wanted, model, with_peer):
    """The rows of one column."""
    used, chunks = [], 0
    while chunks < wanted:
        used.append(file := files[len(used) % len(files)])
        chunks += file[0]
    size, turns = sum(size for _, size, _ in used), len(used) / len(files)
    rows = {"text": f"{size / 1e6:,.0f} MB in {len(used):,} files" + f", each used {turns:.1f} times" * (turns > 1)}
    with tempfile.TemporaryDirectory() as folder, RedisServer(work := Path(folder)) as server:
        library = Library(RedisDocumentStore(RedisConnection(server.url)), work)
        collection = Collection(AsyncCollection(library, "bench"))
        os.environ[made_up_vectors.REAL_MODEL] = model or ""
        collection.set_embedding_model(model and made_up_vectors.NAME)
        empty, times, own = server.redis.info()["used_memory"], [], [own_mb()]
        with timed(times), ThreadPoolExecutor(1) as pool:
            pool.submit(collection.add_many, itertools.islice(documents(path), len(used)))
            first = pool.submit(collection.search, "return")
            while wait([first], 0.05).not_done:
                own.append(own_mb())
            assert first.result()
        ((wall, cpu),) = times
        rows["ingest to searchable"] = f"{wall:.1f} s ({cpu:.1f})"
        rows["the same, in chunks a second"] = f"{chunks / wall:,.0f} ({chunks / cpu:,.0f})"
        rows["RSS less mapped files, before and at ingest's peak"] = f"{own[0]:.0f}, {max(own):.0f} MB"
        times = []
        for number in range(ADDS):
            collection.add(word := f"fresh{number}x", f"One more document, called {word}.")
            with timed(times):
                assert word in [hit.key for hit in collection.search(word)]
        rows["first search after one add, with no pause"] = spread(times)
        for thread in threading.enumerate():
            if thread.name == "airwing-merge":
                thread.join()
        rows["Redis"] = f"{(server.redis.info()['used_memory'] - empty) / 1e6:,.1f} MB"
        rows["disk"] = f"{sum(each.stat().st_size for each in (work / 'knowledge').rglob('*')) / 1e6:,.0f} MB"
        if model:
            rows["the vectors' share of it"] = (
                f"{sum(each.stat().st_size for each in work.rglob('*.vectors')) / 1e6:,.0f} MB"
            )

        asked = queries([line for _, _, lines in used[: len(files)] for line in lines])
        with asyncio.Runner() as loop:
            search = dict(zip(asked, searches(library.collection("bench"), loop), strict=False))
            for name, texts in asked.items():
                grep = (lambda text: collection.grep(text).total) if "total" in name else collection.grep
                rows[name] = timed_row(search.get(name, grep), texts)
        rows["peak RSS, mapped files included"] = f"{peak_mb():,.0f} MB"
    peers = peer_searches(itertools.islice(documents(path), len(used))) if with_peer and wanted <= MAX_GATHERED else ()
    for name, ask in itertools.zip_longest(search if with_peer else (), peers):
        rows[f"bm25s: {name}"] = timed_row(ask, asked[name]) if ask else ""
    return rows


def scale(folders, sizes, path, model, with_peer):
    files, columns = gather(folders, min(max(sizes), MAX_GATHERED), path), []
    for size in sizes:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            columns.append(pool.submit(measure, path, files, size, model, with_peer).result())
        print(f"{size:,} chunks: {columns[-1]}", file=sys.stderr)
    print("Wall time, with CPU time in brackets. Queries give the median; the 95th percentile; the slowest.\n")
    print("| chunks", *(f"{size:,}" for size in sizes), sep=" | ", end=f" |\n{'| --- ' * (len(sizes) + 1)}|\n")
    for row in columns[0]:
        print(f"| {row}", *(column[row] for column in columns), sep=" | ", end=" |\n")


def longest_stall(work):
    """How long `work`, on a thread, kept this thread from running; and how long it took."""
    thread, longest = threading.Thread(target=work), 0
    began = last = time.perf_counter()
    thread.start()
    while thread.is_alive():
        time.sleep(0.001)
        longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
    return f"{last - began:.2f} s, longest stall {longest * 1e3:.0f} ms"


def workspace(folders):
    """What `KnowledgeStore()` costs a worker that holds one for each job."""
    stores, times = [KnowledgeStore() for _ in range(1_000)], []
    print(f"1,000 empty stores: {own_mb():.0f} MB")
    for store in stores:
        store.add("notes.txt", "A few words of a tool's output. " * 100)
        with timed(times):
            store.search("words")
    print(f"first search of a store: {spread(times)}")
    print(f"1,000 searched stores: {own_mb():.0f} MB, {psutil.Process().num_threads()} threads")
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
    parser.add_argument("--chunks", type=int, nargs="+", default=[10_000])
    parser.add_argument("--workspace", action="store_true", help="measure stores in memory instead")
    parser.add_argument("--model", help="an embedding model")
    parser.add_argument("--bm25s", action="store_true", help="also time bm25s, up to 100,000 chunks")
    arguments = parser.parse_args()
    if arguments.workspace:
        return workspace(arguments.folders)
    with tempfile.TemporaryDirectory() as work:
        return scale(arguments.folders, arguments.chunks, Path(work, "corpus"), arguments.model, arguments.bm25s)


if __name__ == "__main__":
    main()
