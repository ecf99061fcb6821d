"""Ranking quality on any BEIR folder, with bm25s as the peer.

    pip install bm25s PyStemmer
    python benchmarks/knowledge_ranking.py FOLDER [--language english]

FOLDER holds corpus.jsonl, queries.jsonl, and qrels/test.tsv or qrels.tsv.
"""

import argparse
import json
import math
import statistics
import time
from collections import defaultdict
from pathlib import Path

import bm25s
import Stemmer

from airwing.stores.knowledge.store import KnowledgeStore

DEPTH = 10


def rows(path):
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def judgements(folder):
    path = next(each for each in (folder / "qrels/test.tsv", folder / "qrels.tsv") if each.exists())
    grades = defaultdict(dict)
    for line in path.read_text("utf-8").splitlines()[1:]:
        query, document, grade = line.split("\t")
        if int(grade) > 0:
            grades[query][document] = int(grade)
    return grades


def ndcg(ranked, grades):
    """With linear gains, as trec_eval and BEIR have it."""

    def gain(values):
        return sum(value / math.log2(rank + 2) for rank, value in enumerate(values[:DEPTH]))

    return gain([grades.get(key, 0) for key in ranked]) / gain(sorted(grades.values(), reverse=True))


def airwing(corpus, language):
    store = KnowledgeStore()
    store.set_language(language)
    store.add_many((row["_id"], row["text"], row.get("title") or None) for row in corpus)
    store.search("index now")
    # Hits are passages, up to two from a document. A document ranks where its best one does.
    return lambda query: list(dict.fromkeys(hit.key for hit in store.search(query, 2 * DEPTH + 2)))


def peer(corpus, language):
    options = {"stopwords": language, "stemmer": Stemmer.Stemmer(language), "show_progress": False}
    index = bm25s.BM25()
    index.index(
        bm25s.tokenize([f"{row.get('title', '')} {row['text']}" for row in corpus], **options), show_progress=False
    )

    def search(query):
        found, _ = index.retrieve(bm25s.tokenize([query], **options), k=DEPTH + 1, show_progress=False)
        return [corpus[at]["_id"] for at in found[0]]

    return search


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--language", default="english")
    arguments = parser.parse_args()
    corpus, grades = rows(arguments.folder / "corpus.jsonl"), judgements(arguments.folder)
    queries = {row["_id"]: row["text"] for row in rows(arguments.folder / "queries.jsonl") if row["_id"] in grades}
    # BEIR drops a hit that is the query itself, where the queries are documents too (ArguAna, Quora).
    itself = {row["_id"] for row in corpus if queries.get(row["_id"]) == row["text"]}
    print(f"{len(corpus):,} documents, {len(queries):,} judged queries")

    scores = {}
    for name, build in (("airwing", airwing), ("bm25s", peer)):
        search, began = build(corpus, arguments.language), time.perf_counter()
        scores[name] = [
            ndcg([key for key in search(text) if key != query or key not in itself], grades[query])
            for query, text in queries.items()
        ]
        millis = (time.perf_counter() - began) / len(queries) * 1e3
        print(f"{name:8} nDCG@{DEPTH} {statistics.mean(scores[name]):.4f}   {millis:.2f} ms a query")
    gaps = [ours - theirs for ours, theirs in zip(scores["airwing"], scores["bm25s"], strict=True)]
    print(f"difference {statistics.mean(gaps):+.4f} ± {1.96 * statistics.stdev(gaps) / math.sqrt(len(gaps)):.4f} (95%)")


if __name__ == "__main__":
    main()
