"""The blocks that decoding sequences take, step by step, without a visit to each sequence."""

from bisect import bisect_right, insort

from sim.simulator.physics.kv import KvLayout


class BlockGrowth:
    """Every member takes a block of `block_bytes` once in `block_tokens` steps, each at a step of
    its own.
    """

    __slots__ = ("_block_tokens", "_phases", "block_bytes")

    def __init__(self, block_tokens: int, block_bytes: int) -> None:
        self.block_bytes = block_bytes
        self._block_tokens = block_tokens
        self._phases: list[int] = []  # sorted: the step of each member, counted within a block

    def steps_to_block(self, computed: int, blocks: int) -> int:
        """Return the step, counted from now, in which a sequence of `computed` tokens takes its
        `blocks`th block.
        """
        return -computed % self._block_tokens + 1 + (blocks - 1) * self._block_tokens

    def blocks_taken(self, computed: int, steps: int) -> int:
        return ((computed - 1) % self._block_tokens + steps) // self._block_tokens

    def add(self, step: int, computed: int) -> None:
        """A sequence has `computed` tokens after the batch's `step`."""
        insort(self._phases, (step + 1 - computed) % self._block_tokens)

    def remove(self, step: int, computed: int) -> None:
        self._phases.remove((step + 1 - computed) % self._block_tokens)

    def total(self, step: int) -> int:
        """Return the bytes that the present members would have taken by the end of `step`.

        Only differences count.
        """
        phases = self._phases
        blocks = step // self._block_tokens * len(phases) + bisect_right(
            phases, step % self._block_tokens
        )
        return blocks * self.block_bytes


class HybridGrowth(BlockGrowth):
    """The blocks of full attention, and with them in its totals those of windows and of states."""

    __slots__ = ("capped",)

    def __init__(self, block_tokens: int, layout: KvLayout) -> None:
        super().__init__(block_tokens, block_tokens * layout.growth_bytes)
        windows = BlockGrowth(block_tokens, block_tokens * layout.window_token_bytes)
        self.capped = (windows, BlockGrowth(block_tokens, layout.state_bytes))

    def total(self, step: int) -> int:
        windows, states = self.capped
        return super().total(step) + windows.total(step) + states.total(step)
