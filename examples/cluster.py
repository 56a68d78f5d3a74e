"""A directory on a Dask cluster: python cluster.py HAZY_DIR OUT_DIR [SCHEDULER_ADDRESS]

Needs `pip install "dask[distributed]"`. Without an address it starts a local cluster. With one, every worker must
see both directories under the same paths. Finished images are skipped, so an interrupted run resumes.
"""

import sys
from pathlib import Path

from dask.distributed import Client, as_completed

from ucldehaze import Dehazer
from ucldehaze.files import find_pictures

if __name__ == "__main__":
    source, destination = (Path(name).absolute() for name in sys.argv[1:3])
    jobs = {path: destination / path.relative_to(source) for path in find_pictures(source, recursive=True)}
    local_options = {"threads_per_worker": 1, "dashboard_address": None}
    with Client(sys.argv[3]) if len(sys.argv) > 3 else Client(**local_options) as client:
        (dehazer,) = client.scatter([Dehazer.from_pretrained(device="cpu")], broadcast=True)  # once to each worker
        tasks = [client.submit(Dehazer.dehaze_file, dehazer, *job) for job in jobs.items() if not job[1].exists()]
        failures = [str(task.exception()) for task in as_completed(tasks) if task.exception()]
    sys.exit("\n".join(failures) or 0)
