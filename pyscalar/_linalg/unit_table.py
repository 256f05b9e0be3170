"""The matrix units, a row each. csrc/kernels/slots/products.h explains an Instruction's fields."""

# As ps_summation.
ALIGNED_GROUPS, INTERLEAVED_GROUPS, SWAPPED_PAIRS = range(3)


# These are plain classes, since this module is loaded with the package and others are slow to make.
class Instruction:
    def __init__(
        self,
        inputs: tuple[str, ...],  # any two of these may be multiplied
        group: int,
        term_bits: int,
        result_bits: int = 23,
        float32_floor: int = -133,
        float16_floor: int | None = -21,  # None if it has no float16 accumulator
        summation: int = ALIGNED_GROUPS,
        run: int = 1,
        read_as: str | None = None,  # the dtype that the inputs are first converted to
        scales: tuple[tuple[str, int], ...] = (),  # the dtypes and blocks of the scales it takes
    ) -> None:
        self.inputs, self.read_as, self.scales = inputs, read_as, scales
        self.summation, self.group, self.run = summation, group, run
        self.term_bits, self.result_bits = term_bits, result_bits
        self.float32_floor, self.float16_floor = float32_floor, float16_floor


class Unit:
    def __init__(self, devices: tuple[str, ...], instructions: tuple[Instruction, ...]) -> None:
        self.devices = devices
        self.instructions = instructions  # the first that takes the operands is used


_FLOAT8 = ("float8_e4m3fn", "float8_e5m2")
_FLOAT4 = ("float4_e2m1fn",)
_NARROW = (*_FLOAT8, "float6_e3m2fn", "float6_e2m3fn", *_FLOAT4)
_MX = (("float8_e8m0fnu", 32),)
_FLOAT4_SCALES = (*_MX, ("float8_e8m0fnu", 16), ("float8_e4m3fn", 16))

_AMPERE = (
    Instruction(("float16",), 8, 24, 23, -132, -20),
    Instruction(("bfloat16",), 8, 24, 23, -132, None),
    Instruction(("float32",), 4, 24, 23, -132, None),
)
_HOPPER = (
    Instruction(("float16",), 16, 25),
    Instruction(("bfloat16",), 16, 25, float16_floor=None),
    Instruction(("float32",), 8, 25, float16_floor=None),
)
_MMA_SYNC = Instruction(_FLOAT8, 16, 25, summation=INTERLEAVED_GROUPS, read_as="float16")
_BLACKWELL = (
    Instruction(_NARROW, 32, 25),
    Instruction(_FLOAT4, 64, 35, 23, -139, None, run=16, scales=_FLOAT4_SCALES),
    Instruction(_NARROW, 32, 25, float16_floor=None, scales=_MX),
)
_VDPBF16PS = Instruction(("bfloat16",), 1, 23, float16_floor=None, summation=SWAPPED_PAIRS)

UNITS = {
    "volta": Unit(("V100",), (Instruction(("float16",), 4, 23, 23, -131, -19),)),
    "ampere": Unit(("A100", "A2"), _AMPERE),
    "ada": Unit(
        ("L40S", "RTX1000", "RTX4060"), (*_AMPERE, Instruction(_FLOAT8, 16, 13, 13, -132, -20))
    ),
    "hopper": Unit(("H100", "H200"), (*_HOPPER, Instruction(_FLOAT8, 32, 13, 13))),
    "blackwell": Unit(("B200",), (*_HOPPER, *_BLACKWELL)),
    "hopper-mma": Unit((), (*_HOPPER, _MMA_SYNC)),
    "blackwell-mma": Unit((), (*_HOPPER, _MMA_SYNC)),
    "avx512-bf16": Unit((), (_VDPBF16PS,)),
}
