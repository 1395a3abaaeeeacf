"""Running a group's chains one by one, so that each is kept as soon as it is finished."""

import contextlib
import io
import sys
import time
import zipfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import numpy as np
import xarray as xr

from tva_bayes.backend.machine_code import BoundFunction
from tva_bayes.backend.nuts import Run, Sampler
from tva_bayes.common.arrays import Floats
from tva_bayes.common.files import write_bytes
from tva_bayes.common.workers import progress_bar

_SECONDS_BETWEEN_LINES = 30
_SECONDS_BETWEEN_LOOKS = 0.02
_JITTER = 0.7  # In posterior standard deviations, around a start that is a draw itself.


class Journal:
    """What a long run is doing: on the screen if `shown`, and in a log file if there is one."""

    def __init__(self, log: Path | None = None, *, shown: bool = False) -> None:
        self.log, self.shown = log, shown

    def tell(self, text: str, *, on_screen: bool = True) -> None:
        if self.shown and on_screen:
            # Names come from users' files, and must not steer the terminal.
            print("".join(c if c.isprintable() else "?" for c in text), file=sys.stderr, flush=True)
        if self.log:
            self.log.parent.mkdir(parents=True, exist_ok=True)
            with self.log.open("a", encoding="utf-8") as file:
                file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} {text}\n")


class Chains:
    """Chains in `folder` are reused if they have the same `fingerprint`, stage and start."""

    def __init__(
        self, cores: int, journal: Journal, folder: Path | None = None, fingerprint: str = ""
    ) -> None:
        self.cores, self.journal = cores, journal
        self.folder, self.fingerprint = folder, fingerprint
        self.stage = 0

    def run(
        self,
        title: str,
        density: BoundFunction,
        sampler: Sampler,
        starts: Floats,
        seed: np.random.SeedSequence,
        depth: int,
    ) -> xr.Dataset:
        """A chain from near each of `starts`. Draws are in single precision."""
        self.stage += 1
        seeds = seed.generate_state(len(starts))
        found = {i: kept for i, start in enumerate(starts) if (kept := self._load(i, start))}
        each = sampler.tune + sampler.draws
        self.journal.tell(f"{title}: {len(starts)} chains of {each:,} steps.")
        if found:
            self.journal.tell(f"Going on with the {len(found)} that an earlier run finished.")
        waiting, running = [i for i in range(len(starts)) if i not in found], dict[int, Run]()
        with contextlib.ExitStack() as stack:
            stack.callback(_cancel, running)
            tell = self._reporter(title, stack)
            while waiting or running:
                while waiting and len(running) < self.cores:
                    i = waiting.pop(0)
                    where = {"start": starts[i], "jitter": _JITTER, "seed": int(seeds[i])}
                    running[i] = Run(
                        density, sampler, **where, cores=1, chains=1, depth=depth, is_watched=True
                    )
                for i, run in list(running.items()):
                    with contextlib.suppress(TimeoutError):
                        chain = run.result(_SECONDS_BETWEEN_LOOKS)
                        del running[i]
                        found[i] = self._save(i, starts[i], chain)
                done = len(found) * each + sum(run.finished_draws for run in running.values())
                tell(done, len(starts) * each)
        joined = xr.concat([found[i] for i in range(len(starts))], "chain")
        return joined.assign_coords(chain=np.arange(len(starts)), draw=np.arange(sampler.draws))

    def _reporter(self, title: str, stack: contextlib.ExitStack) -> Callable[[int, int], None]:
        has_bar = self.journal.shown and sys.stderr.isatty()
        draw_bar, last = stack.enter_context(progress_bar(title, has_bar)), time.monotonic()

        def tell(done: int, total: int) -> None:
            nonlocal last
            draw_bar(done, total)
            if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                self.journal.tell(f"{title}: {done / total:.0%} done.", on_screen=not has_bar)

        return tell

    def _path(self, chain: int) -> Path | None:
        name = f"{self.fingerprint[:16]}-{self.stage}-{chain}.npz"
        return self.folder / name if self.folder else None

    def _save(self, chain: int, start: Floats, found: xr.Dataset) -> xr.Dataset:
        arrays = {str(name): variable.values for name, variable in found.data_vars.items()}
        arrays["unconstrained_draw"] = arrays["unconstrained_draw"].astype(np.float32)
        if path := self._path(chain):
            np.savez(content := io.BytesIO(), start=start, allow_pickle=False, **arrays)
            write_bytes(content.getbuffer(), path)
        return _as_dataset(arrays)

    def _load(self, chain: int, start: Floats) -> xr.Dataset | None:
        """The start tells whether the coordinates came out the same, as on the same machine."""
        try:
            with np.load(self._path(chain) or "") as saved:
                arrays = dict(saved)
        except OSError, ValueError, EOFError, zipfile.BadZipFile:
            return None
        return _as_dataset(arrays) if np.array_equal(arrays.pop("start"), start) else None

    def discard(self) -> None:
        if self.folder and self.folder.is_dir():
            for path in self.folder.glob("*-*-*.npz"):
                path.unlink()
            with contextlib.suppress(OSError):  # It stays if it holds anything of the user's.
                self.folder.rmdir()


def _cancel(running: dict[int, Run]) -> None:
    for run in running.values():
        run.cancel()


def _as_dataset(arrays: dict[str, Floats]) -> xr.Dataset:
    dims = ("chain", "draw", "unconstrained_parameter")
    return xr.Dataset({name: (dims[: values.ndim], values) for name, values in arrays.items()})
