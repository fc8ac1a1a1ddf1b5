"""Which operators take tensors whose shapes vary. Each reader here has been checked for that."""

from collections.abc import Sequence

from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.graph import Tensor, format_shape

_STANDARD = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization
    BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Ceil Celu Clip Concat
    Conv ConvInteger ConvTranspose Cos Cosh CumProd CumSum DepthToSpace DequantizeLinear Div Dropout
    DynamicQuantizeLinear Einsum Elu Equal Erf Exp Expand Flatten Floor GRU Gather GatherElements
    GatherND Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual
    GridSample GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization IsInf IsNaN
    LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization LpPool
    MatMul MatMulInteger Max MaxPool Mean Min Mish Mod Mul Neg Not Or PRelu Pad Pow QLinearConv
    QLinearMatMul QuantizeLinear RNN Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize Round
    Scatter ScatterElements ScatterND Selu Shape Shrink Sigmoid Sign SimplifiedLayerNormalization
    Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Swish Tan
    Tanh ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze Upsample Where Xor
    Bernoulli Compress NonMaxSuppression NonZero RandomNormalLike RandomUniformLike
"""
_ONNX_RUNTIMES = """
    BiasGelu DequantizeLinear DynamicQuantizeMatMul FastGelu FusedConv FusedGemm FusedMatMul Gelu
    MatMulIntegerToFloat QGemm QLinearAdd QLinearConcat QLinearConv QLinearGlobalAveragePool
    QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearSoftmax QuantizeLinear QuickGelu
    SkipLayerNormalization SkipSimplifiedLayerNormalization
"""
TAKE_VARYING_SHAPES = frozenset(
    [*_STANDARD.split(), *(f"com.microsoft.{name}" for name in _ONNX_RUNTIMES.split())]
)


def require_fixed_unless_taken(operator: str, inputs: Sequence[Tensor | None]) -> None:
    for tensor in filter(None, inputs):
        if tensor.varies and operator not in TAKE_VARYING_SHAPES:
            raise Refusal(
                f"expected {tensor.name!r} to have a fixed shape, got {format_shape(tensor.shape)}"
                "; this operator takes no sizes that vary"
            )
