"""Fetches the schema that a record names, and decides whose fault it is if there is none.

An unknown id makes a dead letter, so the registry gets the benefit of two doubts first: it may lag behind
the producer, and it may have lost its schemas. Damaged records can name any id, so asking is rationed.
"""

import time
from collections import deque

from stream_nb.errors import InputError
from stream_nb.records.registry.api import Api, Reference, Schema

LAG_PAUSES = (0.5, 1.5)
"""Seconds before an unknown id is asked for again. This time is spent at most once a minute."""
MAX_MISSES = 100
MISS_SECONDS = 5.0
"""In this time the registry is asked in vain at most `MAX_MISSES` times."""
MAX_REFERENCES = 200

_LAG_INTERVAL_SECONDS = 60
_MAX_REMEMBERED = 10_000
_MAX_ID = 2**31 - 1
_PLAUSIBLE_GAP = 1 << 24  # Ids are given out in sequence, and random bytes are nearly always far past them.


class Lookup:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._unknown: dict[int, float] = {}
        """When the registry last denied each id."""
        self._misses: deque[float] = deque()
        self._next_patience = 0.0
        self._highest = 0

    def schema(self, id: int) -> Schema:
        schema = self._ask(id) if self._is_worth_asking(id) else None
        if schema is None:
            raise InputError(
                f"the record names the schema {id}, which the registry does not know", "bad-record"
            )
        self._highest = max(self._highest, id)
        return schema

    def referenced(self, schema: Schema) -> dict[str, Schema]:
        """All that a schema refers to, by name. Each comes after those that it refers to itself."""
        found: dict[str, Schema] = {}
        met: set[str] = set()

        def follow(references: tuple[Reference, ...] | None) -> None:
            for reference in references or ():
                if reference.name in met:
                    continue
                met.add(reference.name)
                if len(met) > MAX_REFERENCES:
                    raise InputError(f"it refers to more than {MAX_REFERENCES} others", "limit")
                other = self._api.version(reference.subject, reference.version)
                if other is None:
                    raise self._api.away(
                        f"lacks version {reference.version} of {reference.subject!r}, which a schema refers to"
                    )
                follow(other.references)
                found[reference.name] = other

        follow(schema.references)
        return found

    def versions_before(self, subject: str, schema: Schema, most: int) -> list[Schema]:
        """Oldest first. There are none unless the schema is among the subject's newest versions."""
        earlier: list[Schema] = []
        for number in sorted(self._api.versions(subject))[-most - 1 :]:
            version = self._api.version(subject, number)
            if version == schema:
                return earlier
            earlier += [version] if version else []
        return []

    def _is_worth_asking(self, id: int) -> bool:
        now = time.monotonic()
        while self._misses and self._misses[0] < now - MISS_SECONDS:
            self._misses.popleft()
        if id > _MAX_ID:
            return False
        if id in self._unknown:  # Half of the ration is kept for new ids, so that a repeated batch gets on.
            return now - self._unknown[id] > MISS_SECONDS and len(self._misses) < MAX_MISSES // 2
        if len(self._misses) < MAX_MISSES:
            return True
        if not self._is_plausible(id):
            raise InputError(f"the record is one of many that name unlikely schemas, here {id}", "bad-record")
        raise self._api.away(
            f"is left alone for {MISS_SECONDS:g} s, as many records name schemas that it lacks"
        )

    def _ask(self, id: int) -> Schema | None:
        schema = self._api.schema(id)
        if schema is not None:
            return schema
        if not self._misses:
            self._check_for_loss(id)
        if self._is_plausible(id) and time.monotonic() >= self._next_patience:
            for pause in LAG_PAUSES:
                time.sleep(pause)
                if schema := self._api.schema(id):
                    return schema
            self._next_patience = time.monotonic() + _LAG_INTERVAL_SECONDS
        self._note_miss(id)
        return None

    def _is_plausible(self, id: int) -> bool:
        return id <= self._highest + _PLAUSIBLE_GAP

    def _check_for_loss(self, id: int) -> None:
        if self._highest and self._api.schema(self._highest) is None:
            raise self._api.away(
                f"lacks the schema {id}, and has lost {self._highest}: restore it,"
                " or restart the worker if that one was deleted on purpose"
            )
        if not self._highest and not self._api.has_schemas():
            raise self._api.away(
                f"has no schemas at all, but a record names the schema {id}: it has lost them, or is the wrong one"
            )

    def _note_miss(self, id: int) -> None:
        self._unknown[id] = time.monotonic()
        self._misses.append(self._unknown[id])
        if len(self._unknown) > _MAX_REMEMBERED:
            del self._unknown[next(iter(self._unknown))]
