"""New runs that found the store away. Each waits in a file, which outlasts a crash, until a hub can store it."""

import contextlib
from pathlib import Path

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub._runtime.redaction import log
from requisite_hub.runs import transitions
from requisite_hub.runs.records import Records
from requisite_hub.store.errors import StoreError, StoreOutage


class Backlog:
    def __init__(self, records: Records, folder: Path) -> None:
        self._records = records
        self._folder = folder

    async def add(self, row: Json, outage: StoreOutage) -> None:
        """Raises `StoreOutage` if the disk cannot take the run either."""
        path = self._folder / f"{row['started']:.6f}-{row['start']['nonce']}.json"
        try:
            await portal.in_thread(lambda: files.write_private(path, encode(row), flush=True))
        except OSError as error:
            raise StoreOutage(
                f"{outage} The hub's disk could not take run {row['id']} either ({error.strerror}), so it was not "
                "started. If the store failed just as it took the run, it has that id: look before you start another."
            ) from error
        log.warning("Run %s begins when the store is back. %s", row["id"], outage)

    async def flush(self) -> None:
        """Stores the runs in the order in which they came. Any of the project's processes on this machine may."""
        for path in sorted(self._folder.glob("[0-9]*.json")):
            with contextlib.suppress(FileNotFoundError):  # Another was quicker.
                try:
                    await self._records.change(transitions.add_late, decode(path.read_bytes()))
                except StoreOutage:
                    raise
                except (StoreError, ValueError) as error:
                    log.error("The run in %s cannot be started: %s", path.rename(path.with_suffix(".refused")), error)
                else:
                    path.unlink()
