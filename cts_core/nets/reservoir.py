"""An echo-state reservoir: a recurrent network whose weights are random and never trained."""

from typing import Self

import numpy as np

from cts_core.parts import Part

BLOCK_CELLS = 1 << 16


class Reservoir(Part):
    """state = (1 - leak) * state + leak * tanh(recurrent @ state + inward @ input + bias), from 0 for each stay."""

    tag = "Reservoir"

    inward: np.ndarray
    """(units, inputs)"""
    recurrent: np.ndarray
    """(units, units)"""
    bias: np.ndarray
    leak: float

    @classmethod
    def random(cls, inputs: int, units: int, radius: float, scaling: float, leak: float, seed: int) -> Self:
        """`radius` is the spectral radius. Standardised inputs drive a unit by about `scaling`, however many."""
        rng = np.random.default_rng([seed, units])
        recurrent = rng.normal(size=(units, units))
        recurrent *= radius / np.abs(np.linalg.eigvals(recurrent)).max()
        bias, inward = rng.uniform(-0.5, 0.5, units), rng.normal(0, scaling / inputs**0.5, (inputs, units)).T
        return cls(inward.astype(np.float32), recurrent.astype(np.float32), bias.astype(np.float32), leak)

    def states(self, series: np.ndarray) -> np.ndarray:
        """(stays, units): the final states for (stays, steps, inputs). A step is one product for many stays."""
        units, inputs = self.inward.shape
        if series.ndim != 3 or series.shape[2] != inputs:
            raise ValueError(f"Expected (stays, steps, {inputs}), received {series.shape}.")
        weights = np.column_stack([self.recurrent, self.inward, self.bias])
        final, size = np.empty((len(series), units), np.float32), max(BLOCK_CELLS // units, 256)
        for first in range(0, len(series), size):
            block = series[first : first + size]
            operand = np.zeros((units + inputs + 1, len(block)), np.float32)
            state, new = operand[:units], np.empty((units, len(block)), np.float32)
            operand[-1] = 1
            for operand[units:-1] in block.transpose(1, 2, 0):
                np.tanh(np.matmul(weights, operand, out=new), out=new)
                new -= state
                new *= self.leak
                state += new
            final[first : first + size] = state.T
        return final
