"""A search by title finds the same jobs through Postgres's index as in Redis."""

import pytest

from airwing.stores.archive import titles
from airwing.stores.archive.tables import TITLE_BLOCK_BITS

TITLES = ["Refund o'Brien", "refund \\ 50% & more:*", "東京の請求書", "Straße 7", "x", "nul\0inside", "abcd bcde"]
TEXTS = ["refund", "REFUND O'B", "'", "\\", " \\ 5", "% & m", ":*", "東京", "請求書", "書", "STRASSE", "7", "x", "e"]
TEXTS += ["l\0i", "l\ufffdi", " ", "abcde", "zq"]


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_every_part_of_a_title_is_found_in_each_block_and_on_each_page(tiers, monkeypatch):
    def pages(**filters):
        found = page = tiers.client.jobs(limit=3, **filters)
        while page.cursor:
            found += (page := tiers.client.jobs(limit=3, cursor=page.cursor, **filters))
        return [job.id for job in found]

    def answers():
        others = [{}, {"since": middle}, {"until": middle}, {"metadata": {"block": 1}}]
        return [pages(text=text) for text in TEXTS] + [pages(text="e", **each) for each in others]

    for block, some in ((1, TITLES), (2, TITLES[:1]), (5, TITLES)):  # the first three straddle a block's edge
        tiers.redis.set(tiers.key("serial"), (block << TITLE_BLOCK_BITS) - 3)
        for title in some:
            tiers.client.submit(title, agent="waiter", delay=3_600, metadata={"block": block}).cancel()
    middle = tiers.client.jobs()[len(TITLES)].created_at
    live = answers()
    assert [len(found) for found in live[: len(TEXTS)]] == [5, 3, 3, *[2] * 10, 11, 2, 0, 9, 0, 0]

    tiers.archive_all()
    assert answers() == live
    monkeypatch.setattr(titles, "_MAX_CANDIDATES", 2)  # so that some blocks are read in order
    assert answers() == live
