"""Remembers vectors, so that a text is embedded once."""

import asyncio
import contextlib
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.redaction import log
from requisite_hub.knowledge.embedder import Embedder
from requisite_hub.knowledge.ranking import Floats
from requisite_hub.store.errors import StoreError
from requisite_hub.store.sqlite import open_file

_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)"
_KEPT = 50_000
_SAVE_EVERY = 256


class VectorCache:
    def __init__(self, embedder: Embedder, *, on_disk: bool = False) -> None:
        self.embedder, self._turn = embedder, asyncio.Lock()
        self._known: dict[bytes, bytes] = {}
        name = f"{files.fingerprint(embedder.id)}.sqlite"
        self._path: Path | None = files.cache_folder() / "vectors-1" / name if on_disk else None

    async def embed(self, texts: Sequence[str]) -> Floats:
        keys = [hashlib.blake2s(text.encode(errors="replace"), digest_size=16).digest() for text in texts]
        found = {key: self._known[key] for key in keys if key in self._known}
        missing = [(key, text) for key, text in dict(zip(keys, texts, strict=True)).items() if key not in found]
        for start in range(0, len(missing), _SAVE_EVERY):
            async with self._turn:  # Lists overlap, so one takes up what another has just finished.
                found |= await self._fetch(dict(missing[start : start + _SAVE_EVERY]))
        return np.frombuffer(b"".join(found[key] for key in keys), "<f4").reshape(len(keys), -1)

    async def _fetch(self, texts: dict[bytes, str]) -> dict[bytes, bytes]:
        found = {key: self._known[key] for key in texts if key in self._known}
        if self._path:
            found |= await portal.in_thread(self._read, [key for key in texts if key not in found])
        if keys := [key for key in texts if key not in found]:
            rows = await self.embedder.embed([texts[key] for key in keys])
            made = {key: row.astype("<f4").tobytes() for key, row in zip(keys, rows, strict=True)}
            if self._path:
                await portal.in_thread(self._write, made)
            found |= made
        if len(self._known) > _KEPT:
            self._known = {}
        self._known |= found
        return found

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        assert self._path
        with contextlib.closing(open_file(self._path, [[_TABLE]])) as database, database:
            database.execute("BEGIN")
            yield database

    def _read(self, keys: list[bytes]) -> dict[bytes, bytes]:
        with contextlib.suppress(sqlite3.Error, StoreError), self._database() as database:
            return dict(database.execute(f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(keys))})", keys))
        return {}

    def _write(self, made: dict[bytes, bytes]) -> None:
        try:
            with self._database() as database:
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", made.items())
        except (sqlite3.Error, StoreError) as error:
            log.warning("Vectors cannot be saved in %s (%s). Delete that file to start afresh.", self._path, error)
