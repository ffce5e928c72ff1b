"""Fills the disk caches of the peers that compile at run time, with calls from parallel processes."""

import os
import sys
import time
from collections.abc import Collection
from multiprocessing.connection import wait

import torch

import flash_peers
import flashinfer_peers
from problem import Peer, Problem
from supervisor import FORK, first_line
from workloads import Workload

Job = tuple[Peer, Workload]


def _jobs(workloads: list[Workload], peers: Collection[str], thorough: bool) -> list[Job]:
    """One for each kernel. If two need the same after all, the peer's lock keeps them apart."""
    takes = flashinfer_peers.flashinfer_takes if thorough else flashinfer_peers.flashinfer_is_strong
    workloads = [w for w in workloads if not w.sparse]
    jobs: dict[object, Job] = {}
    for w in workloads:
        kind = (w.key_dim, w.value_dim, w.dtype, w.cache_dtype, w.window >= 0, w.softcap > 0)
        if "flashinfer" in peers and takes(w):
            form = "mla" if w.like_mla else "decode" if w.page and max(w.q_lens) == 1 else "prefill"
            jobs.setdefault((form, kind), (flashinfer_peers.flashinfer, w))
        if "xqa" in peers and flashinfer_peers.xqa_takes(w):
            jobs.setdefault(("xqa", kind, w.page, w.heads // w.kv_heads), (flashinfer_peers.xqa, w))
    # Its kernel depends on the lengths too. These take seconds, so they follow those that take a minute.
    quick = [w for w in workloads if "fa4" in peers and flash_peers.fa4_takes(w)]
    return [*jobs.values(), *((flash_peers.flash_attention_4, w) for w in quick)]


def _call_once(peer: Peer, workload: Workload, device: torch.device) -> None:
    start, ending = time.perf_counter(), "is ready"
    try:
        torch.cuda.set_device(device.index or 0)
        if contender := peer(Problem(workload, device)):
            contender.run(0)
        else:
            ending = "is left out"
    except Exception as error:
        ending = f"failed ({first_line(error)})"
    seconds = time.perf_counter() - start
    print(f"{peer.__name__} for {workload.name} {ending} after {seconds:.0f} s", file=sys.stderr, flush=True)


def precompile(
    workloads: list[Workload], peers: Collection[str], thorough: bool, device: torch.device
) -> None:
    """The caller must not have used the GPU yet, since the processes are forks."""
    processes = [
        FORK.Process(target=_call_once, args=(*job, device)) for job in _jobs(workloads, peers, thorough)
    ]
    for process in processes:
        while len(running := FORK.active_children()) >= len(os.sched_getaffinity(0)):
            wait([each.sentinel for each in running])
        process.start()
    for process in processes:
        process.join()
