"""PyTorch's recurrent layers on Refrain's CPU kernels.

model = refrain.torch.accelerate(model)
"""

import torch

from .. import _native
from ._cells import GRUCell, LSTMCell, RNNCell
from ._coverage import FallbackWarning
from ._faults import FaultWarning
from ._head import linear_cross_entropy
from ._modules import GRU, LSTM, RNN, accelerate

__all__ = ["GRU", "LSTM", "RNN", "FallbackWarning", "accelerate", "linear_cross_entropy"]
__all__ += ["FaultWarning", "GRUCell", "LSTMCell", "RNNCell"]

_native.join_openmp(torch._C.__file__ or "")
