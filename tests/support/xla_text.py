"""HLO and MLIR text, as inputs for the tests and the fuzzers."""

import numpy as np

from support import PARTS


def element_type(name):
    if name in PARTS:
        return f"complex<{element_type(PARTS[name])}>"
    if name.startswith(("float8_", "float6_", "float4_")):
        return f"f{name[5]}{name[7:].upper()}"
    special = {"bool": "i1", "int1": "si1"}
    return special.get(name) or name.replace("float", "f").replace("int", "i")


def mlir_type(name, shape):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element_type(name)}>"


def attribute(x):
    x = np.asarray(x)
    return f'dense<"0x{x.tobytes().hex().upper()}"> : {mlir_type(x.dtype.name, x.shape)}'


# Modules with a constant in each form, and with 9 in each place that only looks like one.
MLIR = r"""// %no = stablehlo.constant dense<9> : tensor<i8>
#loc = loc("stablehlo.constant"(#loc1))
module @m attributes {note = "%no = stablehlo.constant dense<9> : tensor<i8> \" { \\"} {
  %top = arith.constant dense<0> : tensor<i8>
  func.func private @declared(tensor<i8>)
  func.func public @main(%x: tensor<i8> {func = @no}) -> tensor<i8> attributes {a = {}} {
    %c = stablehlo.constant dense<1> : tensor<i8> loc("func.func"(#loc))  // " {
    %i = arith.constant 9 : index
    %0 = "stablehlo.case"(%c) ({
      %c$1 = stablehlo.constant {other = dense<9> : tensor<i8>} dense<2> : tensor<i8>
    }, {
      %c$1 = mhlo.constant() {a = {value = 9}, value = dense<3> : tensor<i8>} : () -> tensor<i8>
    }) {padding = dense<9> : tensor<2xi64>, stablehlo.constant} : (tensor<i8>) -> tensor<i8>
    %1 = chlo.constant_like %x {value = dense<9> : tensor<i8>} : tensor<i8>
    %2 = call @stablehlo.constant() : () -> tensor<i8>
    %c$1 = stablehlo.constant dense_resource<__elided__> : tensor<200xi8>
    %c$1 = stablehlo.constant dense_resource<w> : tensor<2xi8>
    %same = stablehlo.constant dense_resource<w> : tensor<i16>
    %lost = stablehlo.constant dense_resource<v> : tensor<2xi8>
    %old = mhlo.constant opaque<"elided_large_const", "0xDEADBEEF"> : tensor<200xi8>
  }
  func.func private @"<lambda> \22\C3\A9"() {
    stablehlo.constant dense<4> : tensor<i8>
  }
  "func.func"() ({
    %0 = "stablehlo.constant"() {value = dense<5> : tensor<i8>} : () -> tensor<i8>
    "test.op"() {sym_name = "no"} : () -> ()
  }) {function_type = () -> (), sym_name = "older"} : () -> ()
  vhlo.func_v1 @versioned() -> () {
    %0 = "vhlo.constant_v1"() <{value = #vhlo.tensor_v1<dense<6> : tensor<i8>>}> : () -> !t
  }
}
{-#
  dialect_resources: {
    other: { w: "0x010000000909" },
    builtin: { w: "0x010000000701" }
  },
  external_resources: { mlir_reproducer: { pipeline: "a(b{c})", verify_each: true } }
#-}
"""

HLO = r"""/* no = s8[] constant(9) */
HloModule constant, entry_computation_layout={()->s8[]}, alias={ {}: (0, {}) }, count=2

FileNames
1 "no = s8[] constant(9) \" {"

StackFrames
1 {file_location_id=1}

%constant (p: s8[2]) -> s8[2]{0} {
  %constant.1 = s8[2]{0:T(8)} constant({1, 2}), metadata={op_name="} no = s8[] constant(9)"}
  // no = s8[] constant(9)
  ROOT %a = s8[2]{0} add(s8[2]{0} %constant.1, s8[2] %constant), backend_config={"a":"}"}
}, execution_thread="other"

ENTRY main {
  c = (s8[], /*index=1*/(token[], s8[2,2]{0,1})) constant((3, (token, {{4, 5}, {6, 7}})))
  c.0 = s8[] constant(8)
  gone = s8[200] constant({...})
  pair = (s8[], s8[]) constant({...})
  call = s8[] custom-call(), literal=s8[1] {9}, sharding={devices=[2]<=[2]}
  constant = s8[<=2] constant({10, 11})
  ROOT sum = add(s8[] constant(12), c.0)
}
"""

FUZZ_SEEDS = [
    MLIR,
    HLO,
    "dense<[[(1.0, 0x7FC0)], [(-2.5e1, 3.)]]> : tensor<2x1xcomplex<bf16>, #a<b>>",
    '%0 = "stablehlo.constant"() <{value = dense<"0x0501"> : tensor<9xi1>}> : () -> tensor<9xi1>',
    'dense_resource<w> : tensor<2xi4> {-# dialect_resources: {builtin: {w: "0x01000000F102"}} #-}',
    "dense<-0x80> : vector<70x70xsi8>",
]
