"""How often `search_history` and `recall_notes` find what a question needs, with bm25s as the peer.

    python benchmarks/recall.py FOLDER [--model local:Xenova/all-MiniLM-L6-v2]

Each JSON file in FOLDER is one conversation: `turns` maps an id to a text, and `notes` and `questions` are lists of a
text and the ids of the turns that are its evidence. Each question is asked through the tool, as it stands.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import time
from pathlib import Path

import bm25s
import Stemmer

from airwing.context import Context
from airwing.records import AssistantMessage, UserMessage
from airwing.stores import InMemoryNoteStore
from airwing.testing import tool_context
from airwing.tools import JITContextAwareTool

DEPTH = 5


def peer(texts):
    options = {"stopwords": "english", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    index = bm25s.BM25()
    index.index(bm25s.tokenize(texts, **options), show_progress=False)

    async def search(query):
        depth = min(DEPTH, len(texts))
        return index.retrieve(bm25s.tokenize([query], **options), k=depth, show_progress=False)[0][0].tolist()

    return search


def airwing(turns, notes):
    """The two tools, as functions from a question to the numbers of the turns or notes that it finds."""
    store = InMemoryNoteStore(len(notes))
    for number, text in enumerate(notes):
        store.save(f"n{number}", text, 3, 0)
    _, recall, search, _ = JITContextAwareTool(note_store=store).build_tools()
    history = [(AssistantMessage if number % 2 else UserMessage)(text) for number, text in enumerate(turns)]
    ctx = tool_context(history=history, context=Context())

    async def find(tool, pattern, query):
        return [*map(int, re.findall(pattern, await tool.execute(ctx, query=query), re.MULTILINE))][:DEPTH]

    return (lambda query: find(search, r"^item=(\d+)", query)), (lambda query: find(recall, r"^\[n(\d+)\]", query))


async def measure(conversations, rankers):
    """The share of evidence turns found, whether a note on the evidence was found, and the time of each search."""
    turn_shares, note_hits, seconds = [], [], []
    for conversation in conversations:
        ids, notes = list(conversation["turns"]), conversation["notes"]
        in_history, in_notes = rankers(list(conversation["turns"].values()), [text for text, _ in notes])
        for question, evidence in conversation["questions"]:
            began = time.perf_counter()
            found = {ids[number] for number in await in_history(question)}
            seconds.append(time.perf_counter() - began)
            turn_shares.append(len(found & set(evidence)) / len(set(evidence)))
            if relevant := {number for number, (_, about) in enumerate(notes) if set(about) & set(evidence)}:
                note_hits.append(not relevant.isdisjoint(await in_notes(question)))
    return turn_shares, note_hits, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="also measure with this embedding model")
    arguments = parser.parse_args()
    conversations = [json.loads(path.read_text("utf-8")) for path in sorted(arguments.folder.glob("*.json"))]
    runs = [("bm25s", "", lambda turns, notes: (peer(turns), peer(notes))), ("Airwing, by words", "", airwing)]
    runs += [(f"Airwing, with {arguments.model}", arguments.model, airwing)] if arguments.model else []
    print(f"| ranker | history | notes | a history search: median; slowest |\n{'| --- ' * 4}|")
    for name, model, rankers in runs:
        os.environ["AIRWING_EMBEDDING_MODEL"] = model
        turns, notes, seconds = asyncio.run(measure(conversations, rankers))
        print(
            f"| {name} | {statistics.mean(turns):.3f} of {len(turns)} | {statistics.mean(notes):.3f} of {len(notes)} "
            f"| {statistics.median(seconds) * 1000:.1f} ms; {max(seconds) * 1000:,.0f} |"
        )


if __name__ == "__main__":
    main()
