"""The libraries' own recurrent networks, loaded with our weights."""

import numpy as np
import torch

from cts_core.nets import gru


def torch_gru(weights):
    layers = list(gru.layers(weights))
    network = torch.nn.GRU(len(layers[0][0]), len(layers[0][2]), len(layers), batch_first=True)
    names = ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
    network.load_state_dict(
        {
            f"{name}_l{number}": torch.tensor(value.T)
            for number, layer in enumerate(layers)
            for name, value in zip(names, layer, strict=True)
        }
    )
    return network


@torch.no_grad()
def torch_features(weights, grid):
    network, channels = torch_gru(weights), torch.tensor(grid).split(1, dim=2)
    return torch.cat([network(channel)[1].transpose(0, 1).flatten(1) for channel in channels], dim=1).numpy()


def reservoirpy_states(reservoir, series):
    from reservoirpy.nodes import Reservoir

    node = Reservoir(W=reservoir.recurrent, Win=reservoir.inward, bias=reservoir.bias, lr=reservoir.leak)
    states = []
    for stay in series:
        states.append(node.run(stay)[-1])
        node.reset()
    return np.array(states)
