from . import testing as testing
from ._compare import *  # noqa: F403
from ._core import Tensor as Tensor
from ._core import as_tensor as as_tensor
from ._core import astype as astype
from ._core import bcomplex32 as bcomplex32
from ._core import bfloat16 as bfloat16
from ._core import bool as bool
from ._core import complex32 as complex32
from ._core import complex64 as complex64
from ._core import complex128 as complex128
from ._core import config as config
from ._core import dtype as dtype
from ._core import dtypes as dtypes
from ._core import float4_e2m1fn as float4_e2m1fn
from ._core import float6_e2m3fn as float6_e2m3fn
from ._core import float6_e3m2fn as float6_e3m2fn
from ._core import float8_e3m4 as float8_e3m4
from ._core import float8_e4m3 as float8_e4m3
from ._core import float8_e4m3b11fnuz as float8_e4m3b11fnuz
from ._core import float8_e4m3fn as float8_e4m3fn
from ._core import float8_e4m3fnuz as float8_e4m3fnuz
from ._core import float8_e5m2 as float8_e5m2
from ._core import float8_e5m2fnuz as float8_e5m2fnuz
from ._core import float8_e8m0fnu as float8_e8m0fnu
from ._core import float16 as float16
from ._core import float32 as float32
from ._core import float64 as float64
from ._core import from_literal as from_literal
from ._core import frombuffer as frombuffer
from ._core import get_num_threads as get_num_threads
from ._core import int1 as int1
from ._core import int2 as int2
from ._core import int4 as int4
from ._core import int8 as int8
from ._core import int16 as int16
from ._core import int32 as int32
from ._core import int64 as int64
from ._core import item as item
from ._core import result_type as result_type
from ._core import scalar_fill as scalar_fill
from ._core import scalar_tensor as scalar_tensor
from ._core import scalar_to_tensor as scalar_to_tensor
from ._core import set_num_threads as set_num_threads
from ._core import uint1 as uint1
from ._core import uint2 as uint2
from ._core import uint4 as uint4
from ._core import uint8 as uint8
from ._core import uint16 as uint16
from ._core import uint32 as uint32
from ._core import uint64 as uint64
from ._core import wrapped_scalar_tensor as wrapped_scalar_tensor
from ._files import *  # noqa: F403
from ._files.xla.literal import Literal as Literal
from ._files.xla.literal import Snapshot as Snapshot
from ._formats import *  # noqa: F403
from ._quantize import *  # noqa: F403
from ._tensors.quantized import QuantizedTensor as QuantizedTensor
from ._tensors.quantized import quantized_tensor as quantized_tensor
from ._tensors.sparse import sparse_coo_tensor as sparse_coo_tensor
from ._training import *  # noqa: F403

__version__: str
