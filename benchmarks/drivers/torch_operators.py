"""An FNO in plain PyTorch, and neuraloperator's, each with the work's weights."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from benchmarks.drivers import Entry
from benchmarks.drivers.torch_loop import DEVICE, adam_steps, figures, on_device
from benchmarks.works import Operator, Rollout


class PlainFNO(nn.Module):
    def __init__(self, work: Operator) -> None:
        super().__init__()
        self.lifting, *rest = (nn.ParameterList(on_device(*layer)) for layer in work.layers)
        self.pointwise, self.head = nn.ModuleList(rest[:4]), nn.ModuleList(rest[4:])
        self.kernels = nn.ParameterList(on_device(*work.kernels))
        signed = [np.r_[: work.modes, -work.modes : 0]] * (len(work.grid) - 1)
        self.kept = (slice(None), *on_device(*np.ix_(*signed, range(work.modes))))

    def forward(self, x: Tensor) -> Tensor:
        v, axes = x.movedim(1, -1) @ self.lifting[0] + self.lifting[1], tuple(range(1, x.ndim - 1))
        for layer, (kernel, (matrix, bias)) in enumerate(zip(self.kernels, self.pointwise, strict=True)):
            v = gelu(v) if layer else v
            spectrum = torch.fft.rfftn(v, dim=axes)
            filtered = torch.zeros_like(spectrum)
            filtered[self.kept] = torch.einsum("b...i,...io->b...o", spectrum[self.kept], kernel)
            v = torch.fft.irfftn(filtered, x.shape[2:], dim=axes) + v @ matrix + bias
        hidden, output = self.head
        return (gelu(v @ hidden[0] + hidden[1]) @ output[0] + output[1]).movedim(-1, 1)


def neuraloperator(work: Operator) -> nn.Module:
    """Without the extra layers that it has by default, which would be more work than ours."""
    from neuralop.models import FNO

    axes = len(work.grid)
    model = FNO(
        n_modes=(*[2 * work.modes] * (axes - 1), 2 * work.modes - 2),
        in_channels=work.window + axes,
        out_channels=work.window,
        hidden_channels=work.width,
        lifting_channel_ratio=0,
        projection_channel_ratio=(work.head + 0.5) / work.width,
        positional_embedding=None,
        use_channel_mlp=False,
    ).to(DEVICE)
    blocks = model.fno_blocks
    # Without those layers a block applies GELU twice in a row, so we apply it once in its place.
    blocks.non_linearity = lambda x: x
    blocks.register_forward_hook(lambda _, given, x: gelu(x) if given[1] < 3 else x)
    linears = *model.lifting.fcs, *(skip.conv for skip in blocks.fno_skips), *model.projection.fcs
    biased = *model.lifting.fcs, *blocks.convs, *model.projection.fcs
    pairs = []
    for linear, owner, (matrix, bias) in zip(linears, biased, work.layers, strict=True):
        pairs += [(linear.weight, matrix.T), (owner.bias, bias)]
    for convolution, kernel in zip(blocks.convs, work.kernels, strict=True):
        centred = np.fft.fftshift(kernel, range(axes - 1)) if axes > 1 else kernel
        pairs.append((convolution.weight.tensor, np.moveaxis(centred, (-2, -1), (0, 1))))
    with torch.no_grad():
        for parameter, values in pairs:
            parameter.copy_(on_device(values)[0].reshape(parameter.shape))
    return model


BUILDERS: dict[str, Callable[[Operator], nn.Module]] = {"plain": PlainFNO, "neuraloperator": neuraloperator}


def train(work: Operator, library: str, compiled: bool = False) -> Entry:
    inputs, targets = on_device(work.inputs, work.frames[:, work.window :])

    def loss(model: Callable) -> Tensor:
        return nn.functional.mse_loss(model(inputs), targets).sqrt()

    def answer() -> dict[str, float]:
        fresh = BUILDERS[library](work)
        return figures(loss(fresh), list(fresh.lifting.parameters()))

    model = BUILDERS[library](work)
    run = torch.compile(model) if compiled else model
    return Entry(
        adam_steps(lambda: loss(run), list(model.parameters()), work.rate, work.steps), answer, work.steps
    )


def rollout(work: Rollout, library: str, compiled: bool = False) -> Entry:
    model, (inputs,), window = (
        BUILDERS[library](work.plain).eval(),
        on_device(work.plain.inputs),
        work.plain.window,
    )
    run = torch.compile(model) if compiled else model

    @torch.inference_mode()
    def call() -> np.ndarray:
        frames = [inputs[:, :window]]
        for _ in range(work.calls):
            frames.append(run(torch.cat([frames[-1], inputs[:, window:]], dim=1)))
        return torch.cat(frames[1:], dim=1).cpu().numpy()

    parameters = sum(part.numel() * (1 + part.is_complex()) for part in model.parameters())
    return Entry(call, lambda: {"parameters": parameters, "frames": call().size})
