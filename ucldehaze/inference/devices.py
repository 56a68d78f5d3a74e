"""Device selection."""

import torch

from ucldehaze.errors import DehazeError

type Device = str | torch.device | None
CPU = torch.device("cpu")


def resolve_device(requested_device: Device = None) -> torch.device:
    """Return `requested_device`, or raise `DehazeError` with the cause. None selects CUDA if it works, else the CPU."""
    if requested_device is None:
        return torch.device("cuda") if torch.cuda.is_available() and not _probe_device(torch.device("cuda")) else CPU
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.mps.device_count()}
    device_type, _, index = str(requested_device).partition(":")
    if index not in ("", *map(str, range(counts.get(device_type, 0)))) or not counts.get(device_type):
        available = " or ".join(repr(name) for name, count in counts.items() if count)
        raise DehazeError(f"there is no device {str(requested_device)!r} on this machine: use {available}")
    if failure := _probe_device(torch.device(requested_device)):
        raise DehazeError(f"the device {str(requested_device)!r} does not work ({failure}): use 'cpu'")
    return torch.device(requested_device)


def _probe_device(device: torch.device) -> str | None:
    """Run a kernel and return its error, if any. Torch also lists GPUs that it has no code for or cannot use."""
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).partition("\n")[0]
    return None
