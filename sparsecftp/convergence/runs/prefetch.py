"""A hint to the cache, for kernels that know where they will read."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch array[offset]. It is harmless past the end of the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        element = builder.gep(data, [context.cast(builder, args[1], offset, types.intp)])
        address = builder.bitcast(element, cgutils.voidptr_t)
        read, keep, is_data = map(cgutils.int32_t, (0, 3, 1))
        prototype = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(hint, [address, read, keep, is_data])

    return types.void(array, offset), emit
