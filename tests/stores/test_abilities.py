"""A store has an optional ability only if its class defines all of that Protocol's methods."""

from airwing.stores.protocols.documents import metadata_keeper_of
from airwing.stores.protocols.listings import lister_of
from airwing.stores.redis.schedules import schedules_of


def test_a_store_for_0_1_gains_no_ability_from_a_name_that_it_happens_to_use():
    class Store:
        metadata = object()  # as SQLAlchemy's tables have
        schedules = "a_table"

        def list_sessions(self): ...

    assert [probe(Store()) for probe in (metadata_keeper_of, schedules_of, lister_of)] == [None, None, None]
