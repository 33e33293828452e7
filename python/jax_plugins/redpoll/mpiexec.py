"""With this imported, `jax.distributed.initialize()` needs no arguments under mpiexec.

JAX itself knows the launcher of Open MPI 4, but neither MPICH's nor that of Open MPI 5. It looks
for plugins only later, so the wheel has this imported by redpoll_mpiexec.pth.
"""

import os
import socket

from . import _internals, _is_selected, _processes, plugin_path

# Each launcher's variables for the number of processes, and for this one's rank.
_LAUNCHERS = [("PMI_SIZE", "PMI_RANK"), ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")]
_LOOPBACK = "127.0.0.1"


def _size_and_rank() -> list[int]:
    for names in _LAUNCHERS:
        if all(name in os.environ for name in names):
            return [int(os.environ[name]) for name in names]
    return []


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        return int(probe.getsockname()[1])


class _Mpiexec(_internals.ClusterEnv):  # type: ignore[misc]
    """JAX registers each subclass as it is defined."""

    name = "mpiexec"

    @classmethod
    def is_env_present(cls) -> bool:
        return _is_selected() and bool(_size_and_rank())

    @classmethod
    def get_process_count(cls) -> int:
        return _size_and_rank()[0]

    @classmethod
    def get_process_id(cls) -> int:
        return _size_and_rank()[1]

    @classmethod
    def get_coordinator_address(
        cls, timeout_secs: int | None, override_coordinator_port: str | None
    ) -> str:
        offer = f"{socket.gethostname()}:{override_coordinator_port or _free_port()}"
        offers = _processes.gather(plugin_path(), cls.get_process_count(), offer)
        if len({offer.rpartition(":")[0] for offer in offers}) > 1:
            return offers[0]
        # On one machine, nothing need listen on the network.
        address = f"{_LOOPBACK}:{offers[0].rpartition(':')[2]}"
        os.environ.setdefault("JAX_COORDINATOR_BIND_ADDRESS", address)
        return address
