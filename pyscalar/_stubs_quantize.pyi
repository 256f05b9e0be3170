from ._core import CastOptions, Tensor, _Bool, _DType, _Shape

def quantize_groups(
    src: Tensor,
    rule: str,
    group: _Shape,
    dtype: _DType,
    codes: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    options: CastOptions,
    packed: _Bool = ...,
    divide: _Bool = ...,
    global_scale: Tensor = ...,
) -> None: ...
def quantize_ggml(src: Tensor, type: str, blocks: Tensor, /) -> None: ...
def quantize_by_table(src: Tensor, table: Tensor, codes: Tensor, scale: Tensor, /) -> None: ...
