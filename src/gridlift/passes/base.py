"""What a pass is, and the table of all passes."""

from __future__ import annotations

import re
from collections.abc import Callable

from gridlift.errors import Error, did_you_mean
from gridlift.ir.hints import Any, ClassVar, TypeVar, dataclass_transform

# A built-in pass stands here as `module:class`, so that only those in use are imported.
PASSES: dict[str, str | type[Pass]] = {
    "gpu-kernel-outlining": "passes.outlining:KernelOutlining",
    "gpu-launch-sink-index-computations": "passes.sink:SinkIndexComputations",
    "gpu-promote-workgroup-memory": "passes.promotion:PromoteWorkgroupMemory",
    "test-gpu-memory-promotion": "passes.promotion:PromoteWorkgroupMemory",
    "gpu-lower-all-reduce": "passes.all_reduce:LowerAllReduce",
    "test-gpu-rewrite": "passes.all_reduce:LowerAllReduce",
    "gpu-async-region": "passes.async_region:AsyncRegion",
    "gpu-eliminate-barriers": "passes.barriers:EliminateBarriers",
    "gpu-decompose-memrefs": "passes.decompose:DecomposeMemrefs",
    "nvvm-attach-target": "passes.attach_target:AttachTarget",
    "gpu-map-parallel-loops": "passes.loops.mapping:MapParallelLoops",
    "convert-parallel-loops-to-gpu": "passes.loops.parallel:ParallelLoopsToGPU",
    "scf-parallel-loop-tiling": "passes.loops.tiling:ParallelLoopTiling",
    "convert-affine-for-to-gpu": "passes.loops.affine:AffineForToGPU",
    "gpu-module-to-binary": "driver.binaries:ModuleToBinary",
    "gpu-lower-to-nvvm-pipeline": "driver.binaries:LowerToNVVMPipeline",
    "gpu-generate-cubin-accessors": "passes.accessors:GenerateCubinAccessors",
    "canonicalize": "passes.canonicalize:Canonicalize",
    "cse": "passes.cse:CSE",
    "symbol-dce": "passes.symbol_dce:SymbolDCE",
    "lower-affine": "passes.lower_affine:LowerAffine",
}
BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_OPTION = r"""([^\s=]+)(?:=((?:"[^"]*"|'[^']*'|\{[^{}]*\}|[^\s"'])*))?"""

PassT = TypeVar("PassT", bound="type[Pass]")


@dataclass_transform(kw_only_default=True)
class Pass:
    """A transformation. Its annotated fields are its options, and each has a default.

    An option is a `bool`, an `int`, a `str`, or a tuple, which takes integers.
    """

    anchor: ClassVar[str | None] = None
    """The op that the pass runs on, or None for any."""
    is_separable: ClassVar[bool] = False
    """Whether the pass may run on separate parts of a module that have no symbol in common."""
    string_lists: ClassVar[tuple[str, ...]] = ()
    """The `str` options that are lists, with commas between their items."""
    option_names: ClassVar[tuple[str, ...]] = ()

    most_workers: int | None = None
    """How many processes the pass may start, or None for one on each core."""

    def __init_subclass__(cls) -> None:
        hints = cls.__annotations__.items()
        cls.option_names += tuple(name for name, hint in hints if "ClassVar" not in str(hint))

    def __init__(self, **options: Any) -> None:
        if unknown := options.keys() - set(self.option_names):
            raise TypeError(f"{type(self).__name__} has no option {', '.join(sorted(unknown))}")
        vars(self).update(options)

    def run(self, op: Any) -> object:
        raise NotImplementedError


def register_pass(name: str) -> Callable[[PassT], PassT]:
    """A class decorator that lets pipelines and `gridlift-opt` name a pass."""

    def register(cls: PassT) -> PassT:
        if not re.fullmatch(r"[\w\-]+", name) or not issubclass(cls, Pass):
            raise Error("register_pass takes a name such as 'my-pass', and a subclass of Pass")
        if isinstance(PASSES.get(name), str):
            raise Error(f"'{name}' is the name of a built-in pass")
        PASSES[name] = cls
        return cls

    return register


def pass_class(name: str) -> type[Pass]:
    if name not in PASSES:
        raise Error(f"'{name}' does not refer to a registered pass{did_you_mean(name, PASSES)}")
    found = PASSES[name]
    if not isinstance(found, str):
        return found
    module, _, title = found.partition(":")
    cls: type[Pass] = getattr(__import__(f"gridlift.{module}", fromlist=[title]), title)
    return cls


def make_pass(name: str, options: str) -> Pass:
    """A pass with options that are written `key=value key=value`. A list given again grows."""
    cls, values = pass_class(name), dict[str, Any]()
    known = {field.replace("_", "-"): field for field in cls.option_names}
    for key, text in re.findall(_OPTION, options) if options else ():
        if key not in known:
            raise Error(f"pass '{name}' has no option '{key}'{did_you_mean(key, known)}")
        field, default = known[key], getattr(cls, known[key])
        try:
            value: Any = _convert(text[1:-1] if text[:1] in "\"'{" else text, default)
        except (KeyError, ValueError):
            wanted = {bool: "true or false", int: "an integer"}.get(type(default), "integers")
            raise Error(f"option '{key}' of '{name}' takes {wanted}, not '{text}'") from None
        if isinstance(default, tuple):
            value = values.get(field, ()) + value
        elif field in cls.string_lists:
            value = ",".join(filter(None, (values.get(field), value)))
        values[field] = value
    return cls(**values)


def _convert(text: str, default: object) -> object:
    if isinstance(default, bool):
        return BOOLEANS[text.lower() or "true"]
    if isinstance(default, tuple):
        return tuple(map(int, text.split(","))) if text else ()
    return int(text) if isinstance(default, int) else text
