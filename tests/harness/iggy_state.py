"""The stand-in's partitions and consumer groups, which behave as those of server 0.9.0-edge.5 do."""

import time
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field, replace
from itertools import count as counter

from harness.iggy_wire import Batch

_HANDOVER_SECONDS = 30
_NUMBERS = counter()


def now() -> int:
    return time.time_ns() // 1000


@dataclass
class Partition:
    created: int = field(default_factory=now)
    batches: list[Batch] = field(default_factory=list)
    end: int = 0
    size: int = 0
    # The end of what a real server would have written to its disk.
    saved: int = 0

    @property
    def count(self) -> int:
        return self.end - self.batches[0].offset if self.batches else 0

    @property
    def last(self) -> int:
        """What the server reports, which is 0 both for one message and for none."""
        return max(self.end - 1, 0)

    def append(self, batch: Batch, save_every: int) -> None:
        self.batches.append(replace(batch, offset=self.end, time=now()))
        self.end += len(batch.frames)
        self.size += sum(map(len, batch.frames))
        if self.end - self.saved >= save_every:
            self.saved = self.end

    def lose_unsaved(self) -> None:
        self.batches = [batch for batch in self.batches if batch.offset < self.saved]
        self.end, self.size = self.saved, sum(len(frame) for batch in self.batches for frame in batch.frames)

    def drop_segment(self, segment_size: int, barrier: int) -> None:
        """Only a full segment goes, and only if no group's stored offset lies before its end."""
        size = 0
        for number, batch in enumerate(self.batches):
            size += sum(map(len, batch.frames))
            if size >= segment_size:
                if batch.offset + len(batch.frames) - 1 <= barrier:
                    self.batches, self.size = self.batches[number + 1 :], self.size - size
                return

    def offset_at(self, moment: int) -> int:
        index = bisect_left(self.batches, moment, key=lambda batch: batch.time)
        return self.batches[index].offset if index < len(self.batches) else self.end

    def poll(self, offset: int, count: int) -> tuple[list[Batch], int | None]:
        """Also gives the last offset among them. Offsets that were deleted are passed over in silence."""
        found, last = [], None
        index = max(bisect_right(self.batches, offset, key=lambda batch: batch.offset) - 1, 0)
        while count and index < len(self.batches):
            batch = self.batches[index]
            first = max(offset - batch.offset, 0)
            if frames := batch.frames[first : first + count]:
                found.append(replace(batch, frames=frames))
                count, last = count - len(frames), batch.offset + first + len(frames) - 1
            index += 1
        return found, last


@dataclass
class Group:
    """A member is a connection. The dictionaries of offsets are by partition."""

    members: dict[object, list[int]] = field(default_factory=dict)
    stored: dict[int, int] = field(default_factory=dict)
    polled: dict[int, int] = field(default_factory=dict)
    # Partitions that their holders may no longer poll but may still store for: who is next, and by when.
    leaving: dict[int, tuple[object, float]] = field(default_factory=dict)
    generation: int = 0
    number: int = field(default_factory=_NUMBERS.__next__)

    def join(self, member: object, partitions: int) -> None:
        if member in self.members:
            return
        self.generation += 1
        held = {index for share in self.members.values() for index in share}
        self.polled = {index: offset for index, offset in self.polled.items() if index in held}
        earlier = list(self.members)
        self.members[member] = [index for index in range(partitions) if index not in held]
        if self.members[member]:
            return
        fair, spare = divmod(partitions, len(self.members))
        for other in earlier:
            share, keeps = self.pollable(other), fair + (spare > 0)
            spare -= len(share) > fair
            self.leaving |= dict.fromkeys(share[keeps:], (member, time.monotonic() + _HANDOVER_SECONDS))
        self.hand_over()

    def hand_over(self) -> None:
        """A partition moves once the group has stored all that it polled."""
        for index, (heir, deadline) in list(self.leaving.items()):
            if self.stored.get(index, -1) >= self.polled.get(index, -1) or time.monotonic() > deadline:
                next(share for share in self.members.values() if index in share).remove(index)
                self.members[heir].append(index)
                del self.leaving[index]
                self.generation += 1

    def deal(self, partitions: int) -> None:
        """After a member left or partitions were added, they all move at once."""
        self.generation += 1
        self.leaving.clear()
        for number, member in enumerate(self.members):
            self.members[member] = list(range(number, partitions, len(self.members)))

    def pollable(self, member: object) -> list[int]:
        return [index for index in self.members.get(member, []) if index not in self.leaving]


@dataclass
class Topic:
    name: str
    partitions: list[Partition]
    segment_size: int
    save_every: int
    created: int = field(default_factory=now)
    groups: dict[str, Group] = field(default_factory=dict)

    def crash(self) -> None:
        """The groups keep their members, which nobody removes."""
        for partition in self.partitions:
            partition.lose_unsaved()
        for group in self.groups.values():
            group.stored = {index: min(at, self.partitions[index].last) for index, at in group.stored.items()}
