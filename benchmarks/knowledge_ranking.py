"""Ranking quality on any BEIR folder, with bm25s as the peer.

    python benchmarks/knowledge_ranking.py FOLDER [--language english] [--variants] [--modules SOURCE] [--model NAME]

FOLDER holds corpus.jsonl, queries.jsonl, and qrels/test.tsv or qrels.tsv. Queries go through `search_knowledge`.
"""

import argparse
import asyncio
import json
import math
import random
import re
import statistics
from collections import defaultdict
from pathlib import Path

import bm25s
import Stemmer

from airwing.config import ContextConfig
from airwing.context import Context
from airwing.stores import KnowledgeStore
from airwing.tools import get_knowledge_tools

DEPTH = 10
JOINED = 8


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


def airwing(corpus, language, model=None):
    store = KnowledgeStore()
    store.set_embedding_model(model)
    store.set_language(language)
    store.add_many((row["_id"], row["text"], row.get("title") or None) for row in corpus)
    tool = get_knowledge_tools()[-1].bind(Context(config=ContextConfig(), knowledge=store))

    def search(query):
        """Hits are passages, up to two from a document. A document ranks where its best one does."""
        keys = []
        while len(keys) < (wanted := 2 * DEPTH + 2):
            page = asyncio.run(tool.execute(query=query, top_k=wanted - len(keys), offset=len(keys)))
            keys += re.findall(r"^\[\d+\] (.+) \((?:line|page) \d+, score", page, re.MULTILINE)
            if not re.search(r"^For more, call again", page, re.MULTILINE):
                break
        return list(dict.fromkeys(keys))

    return search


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


def beir(folder):
    grades = judgements(folder)
    queries = {row["_id"]: row["text"] for row in rows(folder / "queries.jsonl") if row["_id"] in grades}
    return rows(folder / "corpus.jsonl"), queries, grades


def variants(corpus, queries, grades):
    """The same judgements on documents of other shapes, so that a ranking which suits only this one shows."""
    rng = random.Random(0)
    titles = rng.sample([row.get("title", "") for row in corpus], len(corpus))
    bare = [{"_id": row["_id"], "text": row["text"].removeprefix(row.get("title", ""))} for row in corpus]
    yield "no titles", bare, queries, grades
    yield "titles shuffled", [row | {"title": title} for row, title in zip(bare, titles, strict=True)], queries, grades
    for name, order in (("neighbours", corpus), ("at random", rng.sample(corpus, len(corpus)))):
        groups = [order[at : at + JOINED] for at in range(0, len(order), JOINED)]
        home = {row["_id"]: group[0]["_id"] for group in groups for row in group}
        joined = [{"_id": group[0]["_id"], "text": "\n\n".join(row["text"] for row in group)} for group in groups]
        best = {
            query: {home[key]: grade for key, grade in sorted(each.items(), key=lambda pair: pair[1]) if key in home}
            for query, each in grades.items()
        }
        yield f"{JOINED} joined, {name}", joined, {query: text for query, text in queries.items() if best[query]}, best


def modules(folder):
    """Known items: the first line of a Python module's docstring is cut out, and is the query for that module."""
    corpus, queries = [], {}
    for path in sorted(folder.rglob("*.py")):
        key, text = str(path.relative_to(folder)), path.read_text("utf-8", "replace")
        found = re.match(r'(?:#.*\n|\n)*r?"""\s*([^"\n]+)', text)
        if found and len(found[1].split()) >= 4 and not re.search("site-packages|test|encodings", key):
            corpus.append({"_id": key, "text": text.replace(found[1], "")})
            queries[key] = found[1]
    return corpus, queries, {key: {key: 1} for key in queries}


def compare(name, corpus, queries, grades, language, model):
    # BEIR drops a hit that is the query itself, where the queries are documents too (ArguAna, Quora).
    itself = {row["_id"] for row in corpus if queries.get(row["_id"]) == row["text"]}

    def scores(search):
        return [
            ndcg([key for key in search(text) if key != query or key not in itself], grades[query])
            for query, text in queries.items()
        ]

    ours, theirs = scores(airwing(corpus, language)), scores(peer(corpus, language))
    gaps = [one - other for one, other in zip(ours, theirs, strict=True)]
    fused = f"{statistics.mean(scores(airwing(corpus, language, model))):.3f}" if model else ""
    print(
        f"| {name} | {len(corpus):,} | {len(queries):,} | {statistics.mean(ours):.3f} | {statistics.mean(theirs):.3f} "
        f"| {statistics.mean(gaps):+.3f} ± {1.96 * statistics.stdev(gaps) / math.sqrt(len(gaps)):.3f} | {fused} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--language", default="english")
    parser.add_argument("--variants", action="store_true", help="also without titles, and joined into long documents")
    parser.add_argument("--modules", type=Path, help="also derive a collection from this folder of Python source")
    parser.add_argument("--model", help="also measure each collection with this embedding model")
    arguments = parser.parse_args()
    print(f"| nDCG@{DEPTH} | documents | queries | by words | bm25s | difference (95%) | with the model |")
    print(f"{'| --- ' * 7}|")
    collection = beir(arguments.folder)
    compare(arguments.folder.name, *collection, arguments.language, arguments.model)
    for variant in variants(*collection) if arguments.variants else ():
        compare(*variant, arguments.language, arguments.model)
    if arguments.modules:
        compare("Python modules", *modules(arguments.modules), "english", arguments.model)


if __name__ == "__main__":
    main()
