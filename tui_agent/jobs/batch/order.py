"""What the driver of a batch sends to the process of one attempt. It holds the key, so it goes through a pipe."""

from typing import NamedTuple

from tui_agent.jobs.spec import JobSpec


class Order(NamedTuple):
    id: str
    attempt: int
    task: str  # the item's digest
    spent: float  # by the tries that this one replaces
    spec: JobSpec
    setup: str
    check: str
    settings: str  # as they are handed over, with the paths of the driver's machine
    project: str
    root: str
    tree: str
    head: str
    sparse: str  # the files that a sparse checkout leaves out
    out: str  # the batch's folder, if it is on this machine
    source: str  # the folder with the snapshot's store; empty if a pack follows the order
