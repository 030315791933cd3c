"""A mock GPU. It computes on the CPU, and rejects operations on mixed devices as CUDA does."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_DEVICE = torch.device("meta")  # the one other device that every build of torch supports
_CROSS_DEVICE_OPERATORS = {torch.ops.aten.copy_.default, torch.ops.aten.index.Tensor}


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    @torch.inference_mode(False)
    def __new__(cls, values):
        layout = dict(strides=values.stride(), storage_offset=values.storage_offset(), dtype=values.dtype)
        remote = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=_DEVICE, **layout)
        remote.values_ = values
        return remote

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        remote = any(isinstance(tensor, cls) for tensor in tensors)
        mixes_devices = remote and any(tensor.ndim and not isinstance(tensor, cls) for tensor in tensors)
        if mixes_devices and not (op in _CROSS_DEVICE_OPERATORS and isinstance(args[0], cls)):
            raise RuntimeError(f"{op} got tensors on two devices")
        if kwargs.get("device") is not None:
            remote, kwargs = kwargs["device"] == _DEVICE, {**kwargs, "device": torch.device("cpu")}
        local_args, local_kwargs = tree_map_only(cls, lambda tensor: tensor.values_, (args, kwargs))
        result = op(*local_args, **local_kwargs)
        if op._schema.is_mutable:
            return args[0]
        return tree_map_only(torch.Tensor, cls, result) if remote else result

    def tolist(self):
        return self.values_.tolist()


class _Operators(TorchDispatchMode):
    def __torch_dispatch__(self, *call):
        return Remote.__torch_dispatch__(*call)


class _Constructors(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in (torch.as_tensor, torch.tensor) and (device := kwargs.pop("device", None)):
            return function(*args, **kwargs).to(device)
        return function(*(_DEVICE if isinstance(arg, str) and arg == "cuda" else arg for arg in args), **kwargs)


@contextmanager
def mock_gpu():
    adam = torch.optim.Adam
    with (
        patch("torch.cuda.is_available", lambda: True),
        patch("torch.optim.Optimizer._accelerator_graph_capture_health_check"),
        patch("torch.optim.Adam", lambda *args, fused, **kwargs: adam(*args, **kwargs)),
        _Constructors(),
        _Operators(),
    ):
        yield
