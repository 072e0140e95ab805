"""Three operations that numba lacks, and on which the golden coder's speed rests."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# Typed as Any, since callers leave out each function's first argument, which numba supplies.
intrinsic: Any = extending.intrinsic
_WORD = ir.IntType(64)


def _word_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _WORD.as_pointer())


@intrinsic
def load_word(typing: Any, data: Any, at: Any) -> Any:
    """The eight bytes from ``data[at]`` on, little-endian. They must lie within the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_word_at(context, builder, signature, arguments), align=1)

    return types.int64(data, types.int64), generate


@intrinsic
def store_word(typing: Any, data: Any, at: Any, word: Any) -> Any:
    """The opposite of `load_word`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _word_at(context, builder, signature, arguments), align=1)

    return types.void(data, types.int64, types.int64), generate


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, kind: Any, count: Any) -> Any:
    """A pointer to ``count`` values, for `carray`, that last until the caller returns.

    LLVM knows that such arrays never overlap, so it vectorises loops over many of them.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(kind.dtype)
        return cgutils.alloca_once(builder, item, size=count.literal_value)

    return types.CPointer(kind.dtype)(kind, count), generate
